#include "server/open/dataset_cache.h"

#include <gmock/gmock.h>

#include <thread>

#include "tests/support/backends.h"

namespace chunkfeed::server {
namespace {

using test::BackendKind;
using test::Must;

class DatasetCacheTest : public testing::TestWithParam<BackendKind> {
 protected:
  void WriteGroup(int arrays) {
    backend_.Write("group/zarr.json", R"({"zarr_format": 3, "node_type": "group"})");
    for (int i = 0; i < arrays; ++i) WriteArray(fmt::format("a{}", i), "rows.zarr");
  }
  void WriteArray(const std::string& name, const std::string& like) {
    backend_.Write("group/" + name + "/zarr.json",
                   test::ReadFile(test::DataPath(like) / "zarr.json"));
  }
  Dataset Open(const std::string& path = "group") {
    Progress progress;
    return Must(cache_.Open({resources_, backend_.storage()}, {{path}}, {}, progress));
  }
  // It waits until what was written last can be trusted, and then the dataset must be kept.
  Dataset OpenUntilKept(const std::string& path = "group") {
    for (const auto start = Clock::now(); SecondsSince(start) < 30; test::LetFileClockTick()) {
      if (Dataset first = Open(path); Open(path).fields[0].store == first.fields[0].store)
        return first;
    }
    throw std::logic_error("the dataset is never kept");
  }

  const test::Scratch scratch_;
  test::TestBackend backend_{GetParam(), 1, scratch_.path()};
  Resources resources_{{}, backend_.blocking};
  DatasetCache cache_{kGiB};
};

INSTANTIATE_TEST_SUITE_P(Backends, DatasetCacheTest,
                         testing::Values(BackendKind::kProduction, BackendKind::kRemote));

TEST_P(DatasetCacheTest, SeesEveryChangeToAGroup) {
  WriteGroup(3);
  EXPECT_EQ(OpenUntilKept().fields[1].shape[0], 2048);
  WriteArray("a1", "one_each.zarr");
  EXPECT_EQ(Open().fields[1].shape[0], 64);
  OpenUntilKept();
  WriteArray("a3", "rows.zarr");
  EXPECT_EQ(Open().fields.size(), 4);
  OpenUntilKept();
  backend_.Remove("group/a0/zarr.json");
  EXPECT_EQ(Open().fields.size(), 3);
}

TEST_P(DatasetCacheTest, SeesAFileAddedDeepInAFolder) {
  const std::string sample = test::ReadFile(test::DataPath("ten.npy"));
  backend_.Write("files/a/b/0.npy", sample);
  const Dataset before = OpenUntilKept("files");
  backend_.Write("files/a/b/1.npy", sample);
  EXPECT_EQ(before.fields[0].shape[0], 1);
  EXPECT_EQ(Open("files").fields[0].shape[0], 2);
}

TEST_P(DatasetCacheTest, GivesTheLastKnownWithTheTimeAtWhichItHeld) {
  WriteGroup(3);
  OpenUntilKept();
  const int64_t confirmed_ns = Open().opened_ns;
  test::LetFileClockTick();
  WriteArray("a1", "one_each.zarr");
  Progress progress;
  const Dataset known = Must(cache_.Open({resources_, backend_.storage()}, {{"group"}}, {},
                                         progress, DatasetCache::Freshness::kLastKnown));
  EXPECT_EQ(known.fields[1].shape[0], 2048);
  EXPECT_EQ(known.opened_ns, confirmed_ns);
  EXPECT_EQ(Open().fields[1].shape[0], 64);
}

class SlowOpenTest : public DatasetCacheTest {};
INSTANTIATE_TEST_SUITE_P(Backends, SlowOpenTest, testing::Values(BackendKind::kRemote));

TEST_P(SlowOpenTest, OverlapsItsWaitsAndServesAllRanks) {
  WriteGroup(100);
  backend_.remote.Delay(std::chrono::milliseconds(5));
  Open();
  EXPECT_GT(backend_.remote.most_at_once(), 8);
  const int64_t opens = backend_.remote.opens();
  WriteArray("a0", "one_each.zarr");
  {
    std::vector<std::jthread> ranks(8);
    for (std::jthread& rank : ranks)
      rank = std::jthread([&] { EXPECT_EQ(Open().fields[0].shape[0], 64); });
  }
  EXPECT_EQ(backend_.remote.opens(), 2 * opens);
}

TEST_P(SlowOpenTest, StopsWhenTheClientHasGone) {
  WriteGroup(1000);
  backend_.remote.Delay(std::chrono::milliseconds(10));
  Progress progress([] { return false; });
  EXPECT_TRUE(absl::IsCancelled(
      cache_.Open({resources_, backend_.storage()}, {{"group"}}, {}, progress).status()));
  EXPECT_LT(backend_.remote.opens(), 1000);
  backend_.remote.Delay({});
  EXPECT_EQ(Open().fields.size(), 1000);
}

}  // namespace
}  // namespace chunkfeed::server
