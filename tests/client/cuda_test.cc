// The shipped library, delivering to a simulated GPU.

#include <gmock/gmock.h>

#include <thread>

#include "chunkfeed/loader.h"
#include "tests/support/files.h"
#include "tests/support/reference.h"
#include "tests/support/simulated_cuda.h"

namespace chunkfeed::test {
namespace {

using cuda::Fence;
using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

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
  Train(cuda::NewStream());
  ExpectAllRight();
  EXPECT_EQ(transport_, "shared_memory");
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
  EXPECT_GT(cuda::CopiesQueued(), 8);
}

TEST_F(Cuda, EachFenceIsNeeded) {
  for (const auto& [fence, fault] :
       {std::pair(Fence::kHostWaits, "host memory was written before its copy ran"),
        std::pair(Fence::kConsumerWaits, "a kernel may read before its copy"),
        std::pair(Fence::kCopyWaits, "a copy may overwrite what a kernel reads"),
        std::pair(Fence::kConsumerRecords, "a copy may overwrite what a kernel reads")}) {
    cuda::Reset(fence);
    launched_ = right_ = 0;
    Train(cuda::NewStream());
    EXPECT_THAT(cuda::Faults(), Contains(fault));
    EXPECT_LT(right_, launched_) << fault;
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
    EXPECT_EQ(cuda::Faults().empty(), removed == Fence::kNone);
  }
  ExpectAllRight();
}

TEST_F(Cuda, FencesAPerThreadStreamWhoseBatchAnotherThreadDrops) {
  void* per_thread = reinterpret_cast<void*>(2);  // NOLINT(performance-no-int-to-ptr)
  Loader loader(DataPath("wide.npy"),
                {.batch_size = 4, .device = "cuda", .cuda_stream = per_thread, .prefetch = 2});
  while (std::optional<Batch> batch = loader.Next()) {
    Launch(per_thread, *batch);
    std::thread([&] { batch.reset(); }).join();
  }
  ExpectAllRight();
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
  EXPECT_THAT([] { Loader(DataPath("ten.npy"), {.batch_size = 1, .device = "cuda:1"}); },
              ThrowsMessage<Error>(HasSubstr("device \"cuda:1\": there is no such GPU")));
  cuda::LimitAllocations(0);
  EXPECT_THAT(
      [this] { Train(nullptr); },
      ThrowsMessage<Error>(HasSubstr("cannot allocate GPU memory: CUDA_ERROR_OUT_OF_MEMORY")));
}

}  // namespace
}  // namespace chunkfeed::test
