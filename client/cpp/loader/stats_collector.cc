#include "client/cpp/loader/stats_collector.h"

#include <algorithm>

namespace chunkfeed::client {

void StatsCollector::CountBatch(int64_t samples, int64_t bytes, Clock::time_point now) {
  ++totals_.batches;
  totals_.samples += samples;
  totals_.bytes += bytes;

  totals_.seconds += std::chrono::duration<double>(now - std::exchange(last_, now)).count();
}

void StatsCollector::CountPass(const PassCounters& pass) {
  totals_.chunks_decoded += pass.daemon.chunks_decoded() + pass.chunks_decoded;
  totals_.bytes_read += pass.daemon.bytes_read();
  totals_.bytes_received += pass.payload_bytes + pass.shared_bytes;
  chunks_needed_ += pass.daemon.chunks_needed() + pass.chunks_decoded;
  own_decode_seconds_ += pass.decode_seconds;
  decoded_bytes_.resize(std::max(decoded_bytes_.size(), pass.decoded_bytes.size()));
  for (size_t i = 0; i < pass.decoded_bytes.size(); ++i) {
    std::ranges::transform(decoded_bytes_[i], pass.decoded_bytes[i], decoded_bytes_[i].begin(),
                           std::plus());
  }
  disk_seconds_ += pass.daemon.disk_seconds();
  decode_seconds_ += pass.daemon.decode_seconds();
  network_seconds_ += pass.daemon.network_seconds();
  const v1::RemoteWork& remote = pass.daemon.remote();
  totals_.requests += remote.requests();
  totals_.retries += remote.retries();
  totals_.disk_cache_hits += remote.disk_cache_hits();
  throttled_ += remote.throttled();
  latency_seconds_ += remote.latency_seconds();
  transfer_seconds_ += remote.transfer_seconds();
  gpu_seconds_ += pass.gpu_wait_seconds;
  if (!pass.reader.empty()) totals_.reader = pass.reader;
  if (pass.shared_bytes > 0) totals_.transport = "shared_memory";
}

const char* StatsCollector::Bottleneck() const {
  if (totals_.wait_seconds <= 0.1 * totals_.seconds) return "consumer";
  // A receiver that waits for the GPU stalls the sender too, so it is asked first.
  if (gpu_seconds_ > 0.5 * totals_.wait_seconds) return "gpu_copy";
  if (own_decode_seconds_ > 0.5 * totals_.seconds) return "decode";
  // Sockets take megabytes at once, so a slow link may show only as a wait that the daemon did not
  // cause.
  const double daemon_seconds = disk_seconds_ + decode_seconds_;
  const bool unexplained =
      totals_.transport == "frames" && daemon_seconds < 0.25 * totals_.wait_seconds;
  if (network_seconds_ >= daemon_seconds || unexplained) return "network";
  if (disk_seconds_ <= decode_seconds_) return "decode";
  if (totals_.requests <= totals_.disk_cache_hits / 4) return "disk";
  if (throttled_ > totals_.requests / 50) return "throttling";
  return latency_seconds_ > transfer_seconds_ ? "latency" : "bandwidth";
}

std::map<std::string, std::string> StatsCollector::PlacesOf(
    const v1::Schema& schema, std::span<const DecodedOn> planned) const {
  constexpr std::array kNames = {"daemon", "cpu", "gpu"};
  std::map<std::string, std::string> places;
  for (size_t i = 0; i < planned.size(); ++i) {
    const std::string& name = schema.arrays(static_cast<int>(i)).name();
    if (name.starts_with('_') && planned[i] == DecodedOn::kDaemon) continue;
    const std::array bytes =
        i < decoded_bytes_.size() ? decoded_bytes_[i] : std::array<int64_t, 3>();
    const auto* most = std::ranges::max_element(bytes);
    places[name] = kNames[*most > 0 ? most - bytes.begin() : static_cast<int>(planned[i])];
  }
  return places;
}

Stats StatsCollector::stats() const {
  Stats stats = totals_;
  if (stats.seconds > 0) {
    stats.samples_per_second = static_cast<double>(stats.samples) / stats.seconds;
    stats.bytes_per_second = static_cast<double>(stats.bytes) / stats.seconds;
  }
  if (chunks_needed_ > 0) {
    stats.decode_amplification =
        static_cast<double>(stats.chunks_decoded) / static_cast<double>(chunks_needed_);
  }
  stats.bottleneck = Bottleneck();
  return stats;
}

}  // namespace chunkfeed::client
