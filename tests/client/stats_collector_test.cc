#include "client/cpp/loader/stats_collector.h"

#include <gmock/gmock.h>

#include "client/cli/advice.h"

namespace chunkfeed::client {
namespace {

struct Seconds {
  double waited = 0;
  double disk = 0;
  double decode = 0;
  double network = 0;
  double gpu = 0;
};

// Of a pass that takes ten seconds.
Stats StatsOf(const Seconds& seconds, bool shares_memory = true, int64_t chunks_decoded = 8) {
  StatsCollector collector;
  const Clock::time_point start = Clock::time_point() + std::chrono::hours(1);
  collector.StartPass(start);
  collector.CountWait(seconds.waited);
  collector.CountBatch(20, 300, start + std::chrono::seconds(4));
  collector.CountBatch(10, 200, start + std::chrono::seconds(10));
  PassCounters pass = {.gpu_wait_seconds = seconds.gpu, .shared_bytes = shares_memory ? 500 : 0};
  pass.daemon.set_disk_seconds(seconds.disk);
  pass.daemon.set_decode_seconds(seconds.decode);
  pass.daemon.set_network_seconds(seconds.network);
  pass.daemon.set_chunks_needed(8);
  pass.daemon.set_chunks_decoded(chunks_decoded);
  collector.CountPass(pass);
  return collector.stats();
}

TEST(StatsCollector, GivesRates) {
  const Stats stats = StatsOf({}, true, 12);
  EXPECT_EQ(stats.samples_per_second, 3);
  EXPECT_EQ(stats.bytes_per_second, 50);
  EXPECT_EQ(stats.decode_amplification, 1.5);
}

TEST(StatsCollector, NamesWhatMostOfTheWaitWasFor) {
  EXPECT_EQ(StatsOf({.waited = 0.9, .disk = 9}).bottleneck, "consumer");
  EXPECT_EQ(StatsOf({.waited = 8, .disk = 5, .decode = 3}).bottleneck, "disk");
  EXPECT_EQ(StatsOf({.waited = 8, .disk = 3, .decode = 5}).bottleneck, "decode");
  EXPECT_EQ(StatsOf({.waited = 8, .decode = 3, .network = 5}).bottleneck, "network");
  EXPECT_EQ(StatsOf({.waited = 8, .network = 8, .gpu = 5}).bottleneck, "gpu_copy");
}

TEST(StatsCollector, BlamesTheLinkForAWaitThatTheDaemonDidNotCause) {
  EXPECT_EQ(StatsOf({.waited = 8, .decode = 1}, /*shares_memory=*/false).bottleneck, "network");
  EXPECT_EQ(StatsOf({.waited = 8, .decode = 1}).bottleneck, "decode");
}

TEST(Advice, FollowsTheBottleneck) {
  using testing::HasSubstr;
  const Stats link = StatsOf({.waited = 8, .network = 8});
  EXPECT_THAT(cli::Advice(link, {"storage:1"}), HasSubstr("fewer bytes"));
  EXPECT_THAT(cli::Advice(link, {}), HasSubstr("--batch-size"));
  EXPECT_THAT(cli::Advice(StatsOf({.waited = 8, .disk = 8}), {}), HasSubstr("faster disk"));
  EXPECT_THAT(cli::Advice(StatsOf({.waited = 8, .decode = 8}), {}), HasSubstr("more cores"));
  EXPECT_THAT(cli::Advice(StatsOf({.waited = 8, .decode = 8}, true, 16), {}),
              HasSubstr("--memory"));
}

TEST(Advice, SaysWhereToDecode) {
  using testing::HasSubstr;
  Stats link = StatsOf({.waited = 8, .network = 8});
  EXPECT_THAT(cli::Advice(link, {"storage:1"}, /*has_stored_arrays=*/true),
              HasSubstr("--decode client"));
  EXPECT_THAT(cli::Advice(link, {}, /*has_stored_arrays=*/true), HasSubstr("--batch-size"));
  link.decoded_on = {{"u", "cpu"}, {"mask", "daemon"}};
  EXPECT_THAT(cli::Advice(link, {"storage:1"}), HasSubstr("read less"));
  EXPECT_THAT(cli::Advice(link, {}), HasSubstr("--decode daemon"));
  link.bottleneck = "decode";
  EXPECT_THAT(cli::Advice(link, {"storage:1"}), HasSubstr("on this host is the limit"));
}

}  // namespace
}  // namespace chunkfeed::client
