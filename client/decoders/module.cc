#include <thread>

#include "client/decoders/chunk_decoder.h"
#include "client/decoders/nvcomp_decoder.h"
#include "server/runtime/resource_limits.h"
#include "server/runtime/thread_pool.h"

namespace chunkfeed::client {
namespace {

// As for a private daemon, the job's cores count, and not the one that OpenMP has bound a rank to.
class PooledThreads final : public DecoderThreads {
 public:
  explicit PooledThreads(size_t most) : pool_("cf-decoder", std::min(most, CoresOfJob())) {}

  void Post(absl::AnyInvocable<void()> task) override {
    pool_.Post([task = std::move(task)]() mutable {
      if (thread_local bool widened = false; !std::exchange(widened, true))
        server::UseAllCoresOfJob();
      task();
    });
  }
  size_t count() const override { return pool_.threads(); }

 private:
  static size_t CoresOfJob() {
    size_t cores = 1;
    std::thread([&cores] {
      server::UseAllCoresOfJob();
      cores = server::AllowedCores();
    }).join();
    return cores;
  }

  server::ThreadPool pool_;
};

class Decoders final : public DecodersModule {
 public:
  std::unique_ptr<DecoderThreads> NewThreads(size_t most) const override {
    return std::make_unique<PooledThreads>(most);
  }
  absl::StatusOr<std::unique_ptr<ChunkDecoder>> NewDecoder(
      const ChunkEncoding& encoding) const override {
    return NewChunkDecoder(encoding);
  }
  bool SuitsGpu(std::span<const CodecName> codecs) const override { return CodecsSuitGpu(codecs); }
  absl::Status CheckNvcomp(const CudaDriver& cuda) const override {
    return client::CheckNvcomp(cuda);
  }
  absl::StatusOr<std::shared_ptr<GpuDecoder>> NewGpuDecoder(
      std::shared_ptr<const Gpu> gpu) const override {
    return client::NewGpuDecoder(std::move(gpu));
  }
};

}  // namespace
}  // namespace chunkfeed::client

extern "C" __attribute__((visibility("default"))) const chunkfeed::client::DecodersModule*
ChunkfeedDecoders() {
  static constinit chunkfeed::client::Decoders decoders;
  return &decoders;
}
