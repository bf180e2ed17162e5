#pragma once

#include "client/cpp/decode/decoders_module.h"

namespace chunkfeed::client {

absl::StatusOr<std::unique_ptr<ChunkDecoder>> NewChunkDecoder(const ChunkEncoding& encoding);

// Whether the usual chunk with these codecs is for a GPU.
bool CodecsSuitGpu(std::span<const CodecName> codecs);

}  // namespace chunkfeed::client
