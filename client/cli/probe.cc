#include <algorithm>
#include <cmath>
#include <ctime>
#include <map>

#include "client/cli/advice.h"
#include "client/cli/commands.h"
#include "client/cli/progress.h"
#include "client/cpp/loader/loader_impl.h"
#include "client/cpp/loader/stats_json.h"
#include "common/size.h"
#include "common/text.h"

namespace chunkfeed::cli {
namespace {

// Counts in steps of 2%, so that its size does not grow with the number of batches.
class Waits {
 public:
  void Add(double seconds) {
    if (count_++ == 0) first_ = seconds;
    longest_ = std::max(longest_, seconds);
    ++bins_[static_cast<int>(std::ceil(std::log(std::max(seconds, 1e-9)) / std::log(kStep)))];
  }

  double first() const { return first_; }

  double Quantile(double share) const {
    double left = share * static_cast<double>(count_);
    for (const auto& [bin, count] : bins_) {
      left -= static_cast<double>(count);
      if (left <= 0) return std::min(std::pow(kStep, bin), longest_);
    }
    return 0;
  }

 private:
  static constexpr double kStep = 1.02;
  std::map<int, int64_t> bins_;
  int64_t count_ = 0;
  double first_ = 0;
  double longest_ = 0;
};

double CpuSeconds() {
  timespec time = {};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

Waits Consume(client::LoaderImpl& loader, const ProbeLimits& limits) {
  Waits waits;
  Progress progress;
  const double all_steps = static_cast<double>(loader.size()) * static_cast<double>(limits.epochs);
  double steps = 0;
  int64_t bytes = 0;
  const Clock::time_point start = Clock::now();
  Clock::time_point asked_at = start;
  for (int64_t epoch = 0; epoch < limits.epochs && all_steps > 0; ++epoch) {
    loader.StartEpoch();
    while (const std::optional<Batch> batch = loader.NextOfLatest()) {
      waits.Add(SecondsSince(asked_at));
      for (const Array& array : batch->arrays().first(batch->arrays().size() - 2))
        bytes += static_cast<int64_t>(array.bytes);
      const double time_share = limits.seconds ? SecondsSince(start) / *limits.seconds : 0;
      if (time_share >= 1) return waits;
      progress.Show(std::max(++steps / all_steps, time_share), bytes);
      asked_at = Clock::now();
    }
  }
  return waits;
}

}  // namespace

void Probe(const Target& target, LoaderOptions options, const ProbeLimits& limits) {
  options.server = target.server;
  const bool on_client = options.decode == Decode::kClient;
  client::LoaderImpl loader(target.dataset(), std::move(options));
  loader.TellWarnings();
  const double cpu_before = CpuSeconds();
  const Waits waits = Consume(loader, limits);
  const double cpu_seconds = CpuSeconds() - cpu_before;
  const Stats stats = loader.stats();
  std::string advice;
  for (const std::string& line : loader.schema().advice()) advice += line + "\n";
  advice += Advice(stats, target.server, !on_client && !loader.schema().stored_arrays().empty());
  if (target.json) {
    nlohmann::ordered_json json = client::StatsJson(stats);
    json["first_batch_seconds"] = waits.first();
    json["median_wait_seconds"] = waits.Quantile(0.5);
    json["p99_wait_seconds"] = waits.Quantile(0.99);
    json["client_cpu_seconds"] = cpu_seconds;
    json["advice"] = advice;
    return fmt::print("{}\n", json.dump(2));
  }
  if (stats.batches == 0) return fmt::print("an epoch has no batches with these options\n");
  fmt::print("throughput  {}, {:.0f} samples/s\n", FormatRate(stats.bytes_per_second),
             stats.samples_per_second);
  fmt::print("delivered   {} samples in {} batches, {} in {:.2f} s\n", stats.samples, stats.batches,
             FormatSize(stats.bytes), stats.seconds);
  fmt::print("batch wait  first {:.2f} ms, median {:.2f} ms, 99th percentile {:.2f} ms\n",
             1e3 * waits.first(), 1e3 * waits.Quantile(0.5), 1e3 * waits.Quantile(0.99));
  fmt::print("decoding    {:.2f} times for each chunk needed, read with {}\n",
             stats.decode_amplification, stats.reader);
  if (on_client) {
    std::vector<std::string> places;
    for (const auto& [name, place] : stats.decoded_on) places.push_back(name + ": " + place);
    fmt::print("received    {}; decoded on {}\n", FormatSize(stats.bytes_received), Listed(places));
  }
  if (stats.requests + stats.disk_cache_hits > 0) {
    fmt::print("requests    {}, of which {} were retries; {} reads from the disk cache\n",
               stats.requests, stats.retries, stats.disk_cache_hits);
  }
  fmt::print("bottleneck  {}\n\n{}\n", stats.bottleneck, advice);
}

}  // namespace chunkfeed::cli
