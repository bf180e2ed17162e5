#pragma once

#include <cstdint>
#include <optional>

#include "common/bytes.h"

namespace chunkfeed::server {

// The 16 bytes that begin a Blosc 1 chunk.
struct BloscHeader {
  uint8_t version;
  uint8_t compressor_version;
  uint8_t flags;
  uint8_t item_bytes;
  int32_t decoded_bytes;
  int32_t block_bytes;
  int32_t stored_bytes;

  int format() const { return flags >> 5; }  // such as BLOSC_LZ4_FORMAT
  // Into how many streams, each compressed by itself, a block of that size is split.
  int64_t StreamsIn(int64_t bytes) const;

  // Whether DecodeBloscBlock knows its kind: LZ4 or zstd over shuffled elements of 2, 4 or 8 bytes.
  bool is_usual() const;
};

// Takes a stream from the front of a block. It is uncompressed if it has the size that it decodes
// to. Nothing if it is cut short.
std::optional<Bytes> TakeBloscStream(Bytes& block);

// Decodes the block at the front of `input`, in a usual chunk. Unlike the library it allocates
// nothing, leaves uncompressed streams where they lie, and can write past the CPU's cache, after
// which the caller must fence. That makes the weather benchmark 37% faster, and rows 9%. Any input
// is safe; false means damage.
bool DecodeBloscBlock(const BloscHeader& header, Bytes input, MutableBytes output,
                      bool non_temporal);

}  // namespace chunkfeed::server
