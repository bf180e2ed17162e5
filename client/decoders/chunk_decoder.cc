#include "client/decoders/chunk_decoder.h"

#include "client/decoders/gpu_plan.h"
#include "common/copy.h"
#include "common/pages.h"
#include "common/size.h"
#include "server/codec/codec_chain.h"
#include "server/codec/hdf5_filters.h"
#include "server/dataset/git_lfs.h"
#include "server/kernels/mover.h"

namespace chunkfeed::client {
namespace {

// Each thread keeps the most that it has needed. Null if there is not that much.
std::byte* ScratchOfThread(int64_t bytes) {
  struct Scratch {
    ~Scratch() { Free(); }
    void Free() {
      if (data != nullptr) FreePages(std::exchange(data, nullptr), size);
    }
    std::byte* data = nullptr;
    int64_t size = 0;
  };
  thread_local Scratch scratch;
  if (scratch.data == nullptr || scratch.size < bytes) {
    scratch.Free();
    scratch.size = std::max(bytes, kMiB);
    scratch.data = AllocatePages(scratch.size);
  }
  return scratch.data;
}

absl::StatusOr<server::CodecChain> ChainOf(std::span<const CodecName> codecs) {
  server::CodecChain chain;
  for (const CodecName& named : codecs) {
    CF_ASSIGN_OR_RETURN(server::CodecRef codec,
                        server::NewCodecOrHdf5Filter({named.name, named.parameters}));
    if (codec != nullptr) CF_RETURN_IF_ERROR(chain.Append(std::move(codec)));
  }
  return chain;
}

server::Mover MoverOf(const ChunkBox& box) {
  server::Axes axes;
  for (const ChunkBox::Axis& axis : box.axes)
    axes.push_back({axis.count, axis.chunk_stride, axis.sample_stride});
  axes.push_back({box.run_bytes, 1, 1});
  return {std::move(axes), 1, /*non_temporal=*/true};
}

class ChainDecoder final : public ChunkDecoder {
 public:
  ChainDecoder(const ChunkEncoding& encoding, server::CodecChain codecs)
      : encoding_(encoding),
        codecs_(std::move(codecs)),
        gpu_codecs_(GpuCodecs::Of(codecs_)),
        mover_(MoverOf(encoding.box)) {}

  absl::Status Decode(Bytes stored, std::byte* to) const override {
    const int64_t decoded_bytes = encoding_.decoded_bytes;
    const int64_t own_bytes = encoding_.is_one_run() ? 0 : decoded_bytes;
    const int64_t between_bytes = codecs_.ScratchBytes(decoded_bytes);
    std::byte* scratch = ScratchOfThread(own_bytes + between_bytes);
    if (scratch == nullptr)
      return TooLarge("no memory to decode a chunk of {}", FormatSize(decoded_bytes));
    const absl::Status status =
        codecs_.Decode(stored, MutableBytes(own_bytes > 0 ? scratch : to, decoded_bytes),
                       MutableBytes(scratch + own_bytes, between_bytes));
    if (!status.ok()) CF_RETURN_IF_ERROR(server::CheckNotLfsPointer(AsText(stored)));
    if (!status.ok() || own_bytes == 0) return status;
    mover_.Move(scratch, to, std::array{server::Start{encoding_.box.offset, 0}});
    FenceNonTemporal();
    return status;
  }

  std::unique_ptr<GpuChunk> PlanForGpu(Bytes stored) const override {
    return gpu_codecs_ ? gpu_codecs_->Plan(encoding_, stored) : nullptr;
  }

 private:
  const ChunkEncoding encoding_;
  const server::CodecChain codecs_;
  const std::optional<GpuCodecs> gpu_codecs_;
  const server::Mover mover_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<ChunkDecoder>> NewChunkDecoder(const ChunkEncoding& encoding) {
  CF_ASSIGN_OR_RETURN(server::CodecChain codecs, ChainOf(encoding.codecs));
  return std::make_unique<ChainDecoder>(encoding, std::move(codecs));
}

bool CodecsSuitGpu(std::span<const CodecName> codecs) {
  const absl::StatusOr<server::CodecChain> chain = ChainOf(codecs);
  return chain.ok() && GpuCodecs::Of(*chain);
}

}  // namespace chunkfeed::client
