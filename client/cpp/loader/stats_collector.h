#pragma once

#include "chunkfeed/loader.h"
#include "client/cpp/stream/receiver.h"

namespace chunkfeed::client {

// Adds up a loader's passes, and judges what limits it.
class StatsCollector {
 public:
  void StartPass(Clock::time_point now) { last_ = now; }
  void CountWait(double seconds) { totals_.wait_seconds += seconds; }
  void CountBatch(int64_t samples, int64_t bytes, Clock::time_point now);
  void CountPass(const PassCounters& pass);

  // All but `decoded_on`.
  Stats stats() const;
  // For each array of data, where most of it has been decoded, or else where `planned` says.
  std::map<std::string, std::string> PlacesOf(const v1::Schema& schema,
                                              std::span<const DecodedOn> planned) const;

 private:
  const char* Bottleneck() const;

  Stats totals_;
  Clock::time_point last_;

  int64_t chunks_needed_ = 0;
  double disk_seconds_ = 0;
  double decode_seconds_ = 0;
  double own_decode_seconds_ = 0;
  std::vector<std::array<int64_t, 3>> decoded_bytes_;  // as in PassCounters
  double network_seconds_ = 0;
  double gpu_seconds_ = 0;
  int64_t throttled_ = 0;
  double latency_seconds_ = 0;
  double transfer_seconds_ = 0;
};

}  // namespace chunkfeed::client
