// The shipped library, delivering to a simulated GPU.

#include <dlfcn.h>
#include <gmock/gmock.h>

#include <thread>

#include "chunkfeed/loader.h"
#include "tests/support/files.h"
#include "tests/support/gpu/simulated_cuda.h"
#include "tests/support/reference.h"

namespace chunkfeed::test {
namespace {

using cuda::Fence;
using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

bool HasOldDriver() { return dlsym(RTLD_DEFAULT, "cuCtxRecordEvent") == nullptr; }

void* StreamHandle(uintptr_t number) {
  return reinterpret_cast<void*>(number);  // NOLINT(performance-no-int-to-ptr)
}

class Cuda : public testing::Test {
 protected:
  void SetUp() override { cuda::Reset(); }
  void TearDown() override { EXPECT_EQ(cuda::LiveObjects(), 0); }

  // Queues a kernel that will compare the batch with the truth.
  void Launch(void* stream, const Batch& batch) {
    const std::vector<int64_t> samples(batch.indices().begin(), batch.indices().end());
    const auto check = [&](const Array& array, const std::string& expected) {
      ++launched_;
      cuda::LaunchKernel(stream, array.data, array.bytes,
                         [this, expected](const std::string& seen) { right_ += seen == expected; });
    };
    check(batch["data"], truth_.Samples(samples));
    check(batch["_indices"], {reinterpret_cast<const char*>(samples.data()), 8 * samples.size()});
  }

  // Lets go of each batch with its kernel still queued, as a training loop does.
  void Train(void* stream, int64_t batch_size = 5) {
    Loader loader(DataPath("wide.npy"), {.batch_size = batch_size,
                                         .device = "cuda:0",
                                         .cuda_stream = stream,
                                         .shuffle = true,
                                         .prefetch = 2});
    for (const Batch& batch : loader) Launch(stream, batch);
    cuda::RunAll();
    transport_ = loader.stats().transport;
  }

  void ExpectAllRight() const {
    cuda::RunAll();
    EXPECT_THAT(cuda::Faults(), IsEmpty());
    EXPECT_GT(launched_, 0);
    EXPECT_EQ(right_, launched_);
  }

  const TrueField truth_ = Truth("wide.npy").at("data");
  std::string transport_;
  int launched_ = 0;
  int right_ = 0;
};

TEST_F(Cuda, DeliversEveryByteOnAnyStream) {
  Train(nullptr);
  Train(StreamHandle(1));
  Train(cuda::NewStream());
  ExpectAllRight();
  EXPECT_EQ(transport_, "shared_memory");
  EXPECT_EQ(cuda::CountsSoFar().waits_for_context, 0);
}

TEST_F(Cuda, SlowCopiesAreTheBottleneck) {
  cuda::SlowDown(50);
  Loader loader(DataPath("wide.npy"), {.batch_size = 3, .device = "cuda:0", .prefetch = 2});
  for (const Batch& batch : loader) Launch(nullptr, batch);
  ExpectAllRight();
  EXPECT_EQ(loader.stats().bottleneck, "gpu_copy");
}

TEST_F(Cuda, TakesFramesWhereSharedMemoryCannotBeLocked) {
  cuda::RefuseRegistration();
  Train(cuda::NewStream());
  ExpectAllRight();
  EXPECT_EQ(transport_, "frames");
}

TEST_F(Cuda, CopiesALargeBatchWhileItArrives) {
  cuda::RefuseRegistration();
  Train(nullptr, 48);
  ExpectAllRight();
  EXPECT_GT(cuda::CountsSoFar().copies, 8);
}

TEST_F(Cuda, EachFenceIsNeeded) {
  for (const auto& [fence, fault] :
       {std::pair(Fence::kHostWaits, "host memory was written before its copy ran"),
        std::pair(Fence::kConsumerWaits, "a kernel may read before its copy"),
        std::pair(Fence::kCopyWaits, "a copy may overwrite what a kernel uses"),
        std::pair(Fence::kConsumerRecords, "a copy may overwrite what a kernel uses")}) {
    cuda::Reset(fence);
    launched_ = right_ = 0;
    Train(cuda::NewStream());
    EXPECT_THAT(cuda::Faults(), Contains(fault));
    // Without its wait, a kernel may still happen to run after its copy.
    EXPECT_TRUE(right_ < launched_ || fence == Fence::kConsumerWaits) << fault;
  }
}

TEST_F(Cuda, FencesEveryStreamThatUsesABatch) {
  void* second = cuda::NewStream();
  Loader loader(DataPath("wide.npy"), {.batch_size = 2, .device = "cuda", .prefetch = 2});
  for (const Batch& batch : loader) {
    batch.UseOnStream(second);
    Launch(second, batch);
    Launch(nullptr, batch);
  }
  ExpectAllRight();
}

TEST_F(Cuda, FencesStreamsThatItWasNotToldOf) {
  for (const Fence removed : {Fence::kConsumerRecords, Fence::kNone}) {
    cuda::Reset(removed);
    launched_ = right_ = 0;
    for (const Batch& batch :
         Loader(DataPath("wide.npy"), {.batch_size = 2, .device = "cuda", .prefetch = 2})) {
      void* stream = cuda::NewStream();
      batch.UseOnAnyStream(stream);
      Launch(stream, batch);
    }
    cuda::RunAll();
    EXPECT_EQ(cuda::Faults().empty(), removed == Fence::kNone || HasOldDriver());
    EXPECT_EQ(cuda::CountsSoFar().waits_for_context > 0, HasOldDriver());
  }
  ExpectAllRight();
}

TEST_F(Cuda, FencesAPerThreadStreamWhoseBatchAnotherThreadDrops) {
  void* per_thread = StreamHandle(2);
  Loader loader(DataPath("wide.npy"),
                {.batch_size = 4, .device = "cuda", .cuda_stream = per_thread, .prefetch = 2});
  while (std::optional<Batch> batch = loader.Next()) {
    Launch(per_thread, *batch);
    std::thread([&] { batch.reset(); }).join();
  }
  ExpectAllRight();
  EXPECT_EQ(cuda::CountsSoFar().waits_for_context, 0);
}

TEST_F(Cuda, LeavesAnotherStreamsCaptureAlone) {
  void* capturing = cuda::NewStream(0, /*blocking=*/true);
  cuda::BeginCapture(capturing);
  Train(cuda::NewStream());
  cuda::EndCapture(capturing);
  ExpectAllRight();
  EXPECT_EQ(cuda::CountsSoFar().legacy_stream_uses, 0);
}

TEST_F(Cuda, FencesABatchThatIsDroppedDuringACaptureAfterIt) {
  void* own = cuda::NewStream(0, /*blocking=*/true);
  for (void* consumer : {own, StreamHandle(0)}) {
    Loader loader(DataPath("wide.npy"),
                  {.batch_size = 2, .device = "cuda", .cuda_stream = consumer, .prefetch = 2});
    for (int step = 0; std::optional<Batch> batch = loader.Next(); ++step) {
      Launch(consumer, *batch);
      if (step % 3 > 0) continue;
      cuda::BeginCapture(own);
      batch.reset();
      cuda::EndCapture(own);
    }
  }
  ExpectAllRight();
}

TEST_F(Cuda, WaitsOnTheHostForAStreamThatIsCapturing) {
  void* stream = cuda::NewStream();
  Loader loader(DataPath("wide.npy"), {.batch_size = 2, .device = "cuda"});
  const Batch batch = *loader.begin();
  cuda::BeginCapture(stream);
  batch.UseOnStream(stream);
  cuda::EndCapture(stream);
  Launch(stream, batch);
  ExpectAllRight();
}

TEST_F(Cuda, DeliversToTheNamedGpuOrElseTheCurrentOne) {
  for (const bool named : {true, false}) {
    void* stream = cuda::NewStream(1);
    Loader loader(DataPath("wide.npy"),
                  {.batch_size = 6, .device = named ? "cuda:1" : "cuda", .cuda_stream = stream});
    cuda::SetDevice(named ? 0 : 1);
    for (const Batch& batch : loader) {
      EXPECT_EQ(batch["data"].gpu, 1);
      Launch(stream, batch);
    }
    cuda::SetDevice(-1);
  }
  ExpectAllRight();
}

TEST_F(Cuda, ASteadyLoopAllocatesNothing) {
  for (const auto& [group, in_frames] : {std::pair(1, false), {1, true}, {8, false}, {8, true}}) {
    cuda::Reset();
    if (in_frames) cuda::RefuseRegistration();
    Loader loader(DataPath("wide.npy"), {.batch_size = 1, .device = "cuda", .prefetch = 2});
    std::vector<Batch> kept;
    cuda::Counts settled;
    // All is there from the start, except that it takes two groups to learn their size.
    for (int epoch = 0, step = 0; epoch < 3; ++epoch) {
      for (const Batch& batch : loader) {
        kept.push_back(batch);
        if (std::ssize(kept) == group) kept.clear();
        if (++step == (group == 1 ? 1 : 3 * group)) settled = cuda::CountsSoFar();
      }
    }
    EXPECT_EQ(cuda::CountsSoFar().allocations, settled.allocations) << group;
    EXPECT_EQ(cuda::CountsSoFar().frees, settled.frees) << group;
  }
}

TEST_F(Cuda, FreesTheMemoryOfEpochsThatWereKeptWhole) {
  Loader loader(DataPath("wide.npy"), {.batch_size = 1, .device = "cuda", .prefetch = 2});
  for (int epoch = 0; epoch < 3; ++epoch) {
    std::vector<Batch> kept;
    for (const Batch& batch : loader) kept.push_back(batch);
  }
  const cuda::Counts counts = cuda::CountsSoFar();
  EXPECT_LE(counts.allocations - counts.frees, 2 * 6);
}

TEST_F(Cuda, LosesNoBatchToAFailedFence) {
  Loader loader(DataPath("ten.npy"), {.batch_size = 2, .device = "cuda"});
  loader.Next();
  cuda::FailNextConsumerWait();
  EXPECT_THROW(loader.Next(), Error);
  EXPECT_THROW(loader.Next(), Error);
  loader.LoadState(loader.SaveState());
  EXPECT_EQ(loader.begin()->indices()[0], 2);
}

TEST_F(Cuda, SurvivesAbandonedPassesAndBatchesThatOutliveTheLoader) {
  std::vector<Batch> kept;
  {
    Loader loader(DataPath("wide.npy"), {.batch_size = 12, .device = "cuda", .shuffle = true});
    for (int pass = 0; pass < 6; ++pass) Launch(nullptr, *loader.begin());
    for (const Batch& batch : loader) kept.push_back(batch);
  }
  for (const Batch& batch : kept) Launch(nullptr, batch);
  EXPECT_THROW(kept[0]["data"].values<float>(), std::invalid_argument);
  kept.clear();
  ExpectAllRight();
}

TEST_F(Cuda, SaysWhatIsMissing) {
  EXPECT_THAT([] { Loader(DataPath("ten.npy"), {.batch_size = 1, .device = "cuda:2"}).Next(); },
              ThrowsMessage<Error>(HasSubstr("device \"cuda:2\": there is no such GPU")));
  cuda::LimitAllocations(0);
  EXPECT_THAT(
      [this] { Train(nullptr); },
      ThrowsMessage<Error>(HasSubstr("cannot allocate GPU memory: CUDA_ERROR_OUT_OF_MEMORY")));
}

}  // namespace
}  // namespace chunkfeed::test
