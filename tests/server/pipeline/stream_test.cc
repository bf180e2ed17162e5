// What streams cost, counted in reads and decodes, and how they treat each other.

#include <gmock/gmock.h>

#include <thread>

#include "server/open/open.h"
#include "tests/server/pipeline/harness.h"

namespace chunkfeed::test {
namespace {

using testing::HasSubstr;

// rows.zarr has 64 chunks of 32 rows and 32 KiB. This mixes 8 of them at a time.
const server::SamplingOptions kGrouped = {.shuffle = true, .shuffle_buffer_bytes = 256 * kKiB};

template <typename Condition>
bool Eventually(Condition condition) {
  for (const auto start = Clock::now(); SecondsSince(start) < 30; std::this_thread::yield()) {
    if (condition()) return true;
  }
  return false;
}

TEST(Stream, DecodesEachChunkOnceWithoutACache) {
  Job split{"rows.zarr"};
  split.indices.emplace();
  for (int64_t sample = 0; sample < 2048; sample += 3) split.indices->push_back(sample);
  for (const Job& job :
       {Job{"rows.zarr"}, Job{"rows.zarr", {.shuffle = true}}, Job{"rows.zarr", kGrouped}, split}) {
    const server::StreamCounters counters = Harness().Run(job);
    EXPECT_EQ(counters.chunks_decoded, 64);
    EXPECT_EQ(counters.chunks_needed, 64);
  }
}

// Losing a fast path changes no byte, so only its counter would tell.
TEST(Stream, TakesItsFastPaths) {
  const auto run = [](Harness& harness, const Job& job) {
    Consumer consumer = Must(harness.Open(job));
    CF_CHECK(consumer.TakeAll().ok());
    return consumer;
  };
  Harness harness(BackendKind::kProduction, {256 * kMiB, 0, 2});
  const auto count = [&](const Job& job, std::atomic<int64_t> server::ReadCounters::* counter) {
    return (run(harness, job).stream().context().counters().*counter).load();
  };
  // Another engine brings the files into the page cache, since in this one its stream could outlast
  // the call and share chunks with the next. The kernel may drop a page again at any time.
  int64_t read_inline = 0;
  for (int i = 0; i < 5 && read_inline != 64; ++i) {
    Harness(BackendKind::kProduction).Run({"one_each.zarr"});
    read_inline = count({"one_each.zarr", {.shuffle = true}}, &server::ReadCounters::read_inline);
  }
  EXPECT_EQ(read_inline, 64);
  EXPECT_GE(count({"wide.npy", {.shuffle = true}}, &server::ReadCounters::read_in_place), 48);
  EXPECT_EQ(count({"rows.zarr", {}, {.batch_size = 32}}, &server::ReadCounters::decoded_in_place),
            64);
  EXPECT_EQ(count({"blocks.zarr", {.select = {{1, 0}}}}, &server::ReadCounters::read_in_part), 4);
  const Consumer table = run(harness, {"narrow.zarr", {.shuffle = true}});
  EXPECT_GT(table.stream().context().packed_chunks, 0);
  EXPECT_GT(table.stream().context().short_row_gathers, 0);
}

// Which way a file goes depends on how quick the device is; see preload_test.cc.
TEST(Stream, ReadsSmallFilesThatThePageCacheLacks) {
  const Scratch scratch;
  scratch.Copy("one_each.zarr");
  for (const auto& file : std::filesystem::recursive_directory_iterator(scratch.path()))
    DropFromPageCache(file.path(), 0);
  Harness harness({64 * kMiB, 0, 2}, 0, scratch.path(), BackendKind::kProduction);
  EXPECT_EQ(harness.Run({"one_each.zarr", {.shuffle = true}}).chunks_decoded, 64);
  EXPECT_TRUE(harness.FreesAll());
}

TEST(Stream, ReadsRemoteStoragePastItsCredit) {
  for (const bool in_shared_memory : {false, true}) {
    Harness harness(BackendKind::kRemote);
    Consumer consumer = Must(harness.Open({.dataset = "one_each.zarr",
                                           .batching = {.batch_size = 4},
                                           .in_shared_memory = in_shared_memory}));
    ASSERT_EQ(consumer.Take(1), absl::OkStatus());
    EXPECT_TRUE(Eventually([&] { return consumer.stream().counters().chunks_decoded >= 24; }));
    EXPECT_EQ(consumer.samples().size(), 4);
    ASSERT_EQ(consumer.TakeAll(1), absl::OkStatus());
    EXPECT_TRUE(consumer.Matches(Truth("one_each.zarr")));
    EXPECT_EQ(consumer.placed_bytes(), in_shared_memory ? 64 * (kKiB + 9) : 0);
    EXPECT_EQ(harness.disk.reads, 64);
  }
}

TEST(Stream, IsNotHeldUpByWhatOthersHaveReadPastTheirCredit) {
  Harness harness(BackendKind::kRemote, {2 * kMiB, 0, 2});
  std::vector<Consumer> waiting;
  for (int rank = 0; rank < 20; ++rank) {
    waiting.push_back(Must(harness.Open({"rows.npy", {}, {.batch_size = 64}})));
    ASSERT_EQ(waiting.back().Take(1), absl::OkStatus());
  }
  harness.Run({"rows.npy"});
}

TEST(Stream, IsNotHeldUpByADatasetWhoseStorageHasStalled) {
  Harness harness(BackendKind::kRemote,
                  {.memory_bytes = 64 * kMiB, .threads = 2, .open_files = 16});
  harness.disk.paused = true;
  const Consumer stalled = Must(harness.Open({"one_each.zarr"}));
  stalled.stream().Credit(4);
  EXPECT_TRUE(Eventually([&] { return harness.disk.queued == 12; }));
  const server::Dataset dataset =
      Must(server::OpenDataset({harness.engine, *harness.local}, {{"rows.zarr"}}));
  Consumer other(Must(server::Stream::Open(harness.engine, *harness.local,
                                           Must(MakeSampling(dataset, {})), {{.batch_size = 64}})));
  EXPECT_EQ(other.TakeAll(), absl::OkStatus());
  EXPECT_TRUE(other.Matches(Truth("rows.zarr")));
  harness.disk.paused = false;
}

// Sample i of "ragged" is 1 + i % 7 rows of 50 bytes, all i + 1.
TEST(Stream, PadsRaggedBatchesInFramesAndInSharedMemory) {
  constexpr int64_t kBatch = 2;
  for (const BackendKind kind :
       {BackendKind::kFaultyDisk, BackendKind::kProduction, BackendKind::kRemote}) {
    Harness harness(kind);
    const Consumer consumer = Must(harness.Open({"ragged", {.pad_ragged = true}, {kBatch}}));
    server::Stream& stream = consumer.stream();
    for (int64_t batch = 0; batch < stream.steps().count(); ++batch) {
      // It holds five rows of each sample, and the three small arrays.
      ASSERT_EQ(stream.CreditInto(std::array{NewBatchMemory(512 + 3 * 256)}), absl::OkStatus());
      const auto fragment = Must(stream.Next(Clock::now() + std::chrono::seconds(60)));
      ASSERT_TRUE(stream.out_of_credit());
      const int64_t rows = 1 + std::max(kBatch * batch % 7, (kBatch * batch + 1) % 7);
      std::string expected;
      for (int64_t i = kBatch * batch; i < kBatch * (batch + 1); ++i)
        expected += std::string(50 * (1 + i % 7), static_cast<char>(i + 1)) +
                    std::string(50 * (rows - 1 - i % 7), '\0');
      ASSERT_EQ(fragment->shapes->at(0), (Shape{rows, 50}));
      ASSERT_EQ(AsText(fragment->segments[0].bytes), expected);
      ASSERT_EQ(fragment->memory != nullptr, rows <= 5);
    }
  }
}

TEST(Stream, StreamsASampleLargerThanTheMemoryInOnePass) {
  EXPECT_EQ(Harness({4 * kMiB, 0, 2}).Run({"volume.zarr"}).chunks_decoded, 128);
}

TEST(Stream, RanksShareDecodedChunks) {
  Harness harness;
  std::vector<Consumer> ranks;
  for (const int64_t rank : {0, 1, 2, 3})
    ranks.push_back(Must(harness.Open({"rows.zarr", kGrouped, {16, rank, 4}})));
  int64_t decoded = 0;
  for (int step = 0; step < 32; ++step) {
    for (Consumer& rank : ranks) ASSERT_EQ(rank.Take(1), absl::OkStatus());
  }
  for (const Consumer& rank : ranks) {
    EXPECT_TRUE(rank.stream().finished() && rank.Matches(Truth("rows.zarr")));
    decoded += rank.stream().counters().chunks_decoded;
  }
  EXPECT_LE(decoded, 64 * 1.1);
}

TEST(Stream, KeepsChunksForLaterEpochsOnlyWithACache) {
  for (const char* dataset : {"rows.zarr", "one_each.zarr"}) {
    for (const int64_t cache_bytes : {int64_t{0}, 8 * kMiB}) {
      Harness harness({64 * kMiB, cache_bytes, 2});
      EXPECT_EQ(harness.Run({dataset}).chunks_decoded, 64);
      ASSERT_TRUE(harness.FreesAll());
      EXPECT_EQ(harness.Run({dataset}).chunks_decoded, cache_bytes == 0 ? 64 : 0);
    }
  }
}

TEST(Stream, SendsLargeSamplesStraightFromACacheThatHoldsThemAll) {
  for (const int64_t cache_bytes : {8 * kMiB, 32 * kMiB}) {
    Harness harness({128 * kMiB, cache_bytes, 2});
    harness.Run({"wide.npy"});
    harness.disk.bytes = 0;
    Consumer consumer = Must(harness.Open({"wide.npy", {.shuffle = true}}));
    ASSERT_EQ(consumer.TakeAll(), absl::OkStatus());
    EXPECT_TRUE(consumer.Matches(Truth("wide.npy")));
    EXPECT_EQ(consumer.slices(), cache_bytes == 32 * kMiB ? 48 : 0);
    EXPECT_EQ(harness.disk.bytes, cache_bytes == 32 * kMiB ? 0 : 48 * 400'000);
  }
}

TEST(Stream, NeverServesARewrittenChunkFromTheCache) {
  for (const auto& [dataset, chunk_bytes] :
       {std::pair<std::string, size_t>{"rows.zarr", 32 * kKiB}, {"one_each.zarr", kKiB}}) {
    const Scratch scratch;
    scratch.Copy(dataset);
    Harness harness({64 * kMiB, 32 * kMiB, 2}, 0, scratch.path());
    harness.Run({dataset});
    LetFileClockTick();
    const auto first = scratch / (dataset + "/c/0/0");
    const auto modified = std::filesystem::last_write_time(first);
    WriteFile(first, ReadFile(scratch / (dataset + "/c/1/0")));
    std::filesystem::last_write_time(first, modified);
    TrueDataset truth = Truth(dataset);
    std::string& bytes = truth["data"].bytes;
    bytes.replace(0, chunk_bytes, bytes.substr(chunk_bytes, chunk_bytes));
    Consumer consumer = Must(harness.Open({dataset}));
    ASSERT_EQ(consumer.TakeAll(), absl::OkStatus());
    EXPECT_TRUE(consumer.Matches(truth));
  }
}

TEST(Stream, FailsRatherThanFillInADatasetThatIsDeleted) {
  const Scratch scratch;
  scratch.Copy("rows.zarr");
  Harness harness({64 * kMiB, 0, 2}, 0, scratch.path());
  Consumer consumer = Must(harness.Open({"rows.zarr"}));
  ASSERT_EQ(consumer.Take(2), absl::OkStatus());
  LetFileClockTick();
  std::filesystem::remove_all(scratch / "rows.zarr");
  EXPECT_THAT(MessageOf(consumer.TakeAll()), HasSubstr("changed while the dataset was being read"));
}

TEST(Stream, KeepsToItsArrayWhenAnotherIsRenamedIntoPlace) {
  const Scratch scratch;
  scratch.Copy("rows.zarr");
  scratch.Copy("one_each.zarr");
  WriteFile(scratch / "group/zarr.json", R"({"zarr_format": 3, "node_type": "group"})");
  std::filesystem::rename(scratch / "rows.zarr", scratch / "group/data");
  Harness harness({64 * kMiB, 0, 2}, 0, scratch.path());
  Consumer consumer = Must(harness.Open({"group"}));
  ASSERT_EQ(consumer.Take(2), absl::OkStatus());
  std::filesystem::rename(scratch / "group/data", scratch / "old");
  std::filesystem::rename(scratch / "one_each.zarr", scratch / "group/data");
  ASSERT_EQ(consumer.TakeAll(), absl::OkStatus());
  EXPECT_TRUE(consumer.Matches(Truth("rows.zarr")));
}

TEST(Stream, WarnsWhereItsChunksCannotStayDecoded) {
  const auto warnings = [](int64_t memory_bytes, const Job& job) {
    Harness harness({memory_bytes, 0, 1});
    return std::vector(Must(harness.Open(job)).stream().sampling().warnings);
  };
  EXPECT_THAT(warnings(2 * kMiB, {"rows.zarr", {.shuffle = true}}),
              testing::ElementsAre(HasSubstr("decoded many times")));
  EXPECT_THAT(warnings(2 * kMiB, {"rows.npy", {.shuffle = true}}),
              testing::ElementsAre(HasSubstr("more than the daemon can keep")));
  EXPECT_THAT(warnings(2 * kMiB, {"rows.zarr", kGrouped}), testing::IsEmpty());
  EXPECT_THAT(warnings(512 * kKiB, {"columns.zarr"}),
              testing::ElementsAre(HasSubstr("decoded many times")));
}

TEST(Stream, ReadsOnlyTheRowsThatItNeedsOfAShard) {
  Harness harness;
  harness.Run({.dataset = "shards.zarr", .indices = {{3, 100, 101, 400}}});
  EXPECT_EQ(harness.disk.bytes, (64 * 16 + 4) + 4 * kKiB);
}

TEST(Stream, MergesNeighbouringReads) {
  for (const char* dataset : {"rows.npy", "shards.zarr"}) {
    Harness harness;
    harness.Run({dataset, {}, {.batch_size = 2048}});
    EXPECT_LE(harness.disk.reads, 12) << dataset;
  }
}

TEST(Stream, KeepsTheDiskBusyAndFreesAllWhenCancelledMeanwhile) {
  Harness harness;
  harness.disk.paused = true;
  {
    const Consumer consumer = Must(harness.Open({"one_each.zarr", {.shuffle = true}}));
    consumer.stream().Credit(4);
    EXPECT_TRUE(Eventually([&] { return harness.disk.queued == 64; }));
  }
  EXPECT_GT(harness.engine.memory.in_use(), 0);  // the disk may still write to it
  harness.disk.paused = false;
  EXPECT_TRUE(harness.FreesAll());
}

TEST(Stream, BlamesTheDiskForAWaitWithIdleWorkers) {
  Harness harness;
  harness.disk.paused = true;
  const Consumer consumer = Must(harness.Open({"one_each.zarr"}));
  consumer.stream().Credit(1);
  EXPECT_TRUE(Eventually([&] {
    Must(consumer.stream().Next(Clock::now() + std::chrono::milliseconds(5)));
    const server::StreamCounters counters = consumer.stream().counters();
    return counters.disk_wait_seconds > 0 && counters.disk_seconds > counters.decode_seconds;
  }));
  harness.disk.paused = false;
}

TEST(Stream, BlamesDecodingForTheWorkersTime) {
  EXPECT_GT(Harness().Run({"rows.zarr"}).decode_seconds, 0);
}

TEST(Stream, LoadsTheNextGroupBeforeItIsCredited) {
  Harness harness;
  Consumer consumer = Must(harness.Open({"rows.zarr", kGrouped}));
  ASSERT_EQ(consumer.Take(14), absl::OkStatus());  // of the first group's 16
  EXPECT_TRUE(Eventually([&] { return consumer.stream().counters().chunks_decoded == 16; }));
}

TEST(Stream, IsNotHeldUpByStalledOnes) {
  Harness harness({2 * kMiB, 0, 2});
  std::vector<Consumer> stalled;
  for (int i = 0; i < 3; ++i) {
    stalled.push_back(Must(harness.Open({"shards.zarr", {.shuffle = true}})));
    ASSERT_EQ(stalled.back().Take(8), absl::OkStatus());
    stalled.back().stream().Credit(1000);
  }
  EXPECT_LE(harness.Run({"rows.zarr", kGrouped}).chunks_decoded, 2 * 64);
  EXPECT_LE(harness.engine.memory.in_use(), 2 * kMiB);
}

TEST(Stream, RefusesAtOpenWhatCanNeverFit) {
  Harness harness({64 * kKiB, 0, 1});
  EXPECT_THAT(ErrorOf(harness.Open({"rows.zarr"})),
              HasSubstr("needs a daemon with --memory 138KiB"));
  EXPECT_TRUE(Harness({138 * kKiB, 0, 1}).Open({"rows.zarr"}).ok());
  EXPECT_THAT(ErrorOf(harness.Open({.dataset = "ten.npy", .indices = std::vector<int64_t>(5000)})),
              HasSubstr("5000 indices take"));
}

}  // namespace
}  // namespace chunkfeed::test
