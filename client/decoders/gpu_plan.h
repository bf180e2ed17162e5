// Takes a stored chunk apart into what nvCOMP decodes. nvCOMP checks little, and verifies no
// checksum, so every size is checked here, and a chunk whose checksum the GPU cannot verify is left
// to the processors.

#pragma once

#include <optional>
#include <vector>

#include "client/cpp/decode/decoders_module.h"
#include "server/codec/codec_chain.h"

namespace chunkfeed::client {

struct GpuPlan final : GpuChunk {
  enum class Algorithm : uint8_t { kZstd, kLz4, kDeflate, kNone };
  enum class Checksum : uint8_t { kNone, kCrc32, kAdler32 };

  // Each decodes by itself, to `bytes` at `offset` in the chunk.
  struct Stream {
    Algorithm algorithm;
    Bytes stored;
    int64_t offset;
    int64_t bytes;
    Checksum checksum_kind = Checksum::kNone;
    uint32_t checksum = 0;  // of the decoded bytes
  };

  explicit GpuPlan(const ChunkEncoding& chunk_encoding) : encoding(chunk_encoding) {}

  const ChunkEncoding& encoding;
  std::vector<Stream> streams;
  // Above 1, the streams give blocks of shuffled elements of this size. The last may be shorter.
  int64_t shuffled_item_bytes = 1;
  int64_t block_bytes = 0;
};

// Codecs that suit a GPU: perhaps a shuffle, then a compressor, then any checksums. Immutable.
class GpuCodecs {
 public:
  static std::optional<GpuCodecs> Of(const server::CodecChain& chain);

  // As ChunkDecoder::PlanForGpu. It verifies the checksums of the stored bytes.
  std::unique_ptr<GpuPlan> Plan(const ChunkEncoding& encoding, Bytes stored) const;

 private:
  int64_t shuffled_item_bytes_ = 1;
  bool (*add_streams_)(Bytes stored, GpuPlan& plan) = nullptr;
  std::vector<server::CodecRef> checksums_;  // in the order of reading
};

}  // namespace chunkfeed::client
