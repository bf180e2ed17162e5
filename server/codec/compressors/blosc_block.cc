#include "server/codec/compressors/blosc_block.h"

#include <blosc.h>
#include <lz4.h>

#include <algorithm>
#include <vector>

#include "common/copy.h"
#include "common/shape.h"
#include "common/size.h"
#include "server/codec/codec.h"
#include "server/kernels/interleave.h"

namespace chunkfeed::server {
namespace {

// Each thread keeps room for one block, outside the budget. Blosc itself chooses up to 1 MiB.
constexpr int64_t kLargestBlockBytes = 2 * kMiB;
constexpr int kUnsplitFlag = 0x10;

// Takes one stream from the front. It gives the bytes, which are in `input` or in `scratch`, or
// null.
const std::byte* TakeStream(const BloscHeader& header, Bytes& input, MutableBytes scratch) {
  const std::optional<Bytes> taken = TakeBloscStream(input);
  if (!taken) return nullptr;
  const Bytes stream = *taken;
  if (stream.size() == scratch.size()) return stream.data();
  if (header.format() == BLOSC_ZSTD_FORMAT) {
    static const CodecRef kZstd = NewZstd();
    return kZstd->Decode(stream, scratch).value_or(Bytes()).size() == scratch.size()
               ? scratch.data()
               : nullptr;
  }
  const auto bytes = static_cast<int>(scratch.size());
  return LZ4_decompress_safe(AsText(stream).data(), reinterpret_cast<char*>(scratch.data()),
                             static_cast<int>(stream.size()), bytes) == bytes
             ? scratch.data()
             : nullptr;
}

}  // namespace

std::optional<Bytes> TakeBloscStream(Bytes& block) {
  if (block.size() < 4 || Load<uint32_t>(block.data()) > block.size() - 4) return std::nullopt;
  const Bytes stream = block.subspan(4, Load<uint32_t>(block.data()));
  block = block.subspan(4 + stream.size());
  return stream;
}

int64_t BloscHeader::StreamsIn(int64_t bytes) const {
  const bool split = (flags & kUnsplitFlag) == 0 && item_bytes <= 16 && bytes / item_bytes >= 128 &&
                     bytes == block_bytes;
  return split ? item_bytes : 1;
}

bool BloscHeader::is_usual() const {
  return version == BLOSC_VERSION_FORMAT && compressor_version == 1 &&
         (flags & 0xf) == BLOSC_DOSHUFFLE &&
         (format() == BLOSC_LZ4_FORMAT || format() == BLOSC_ZSTD_FORMAT) &&
         (item_bytes == 2 || item_bytes == 4 || item_bytes == 8) && block_bytes >= 1 &&
         block_bytes <= std::min<int64_t>(decoded_bytes, kLargestBlockBytes) &&
         block_bytes % item_bytes == 0 && decoded_bytes % item_bytes == 0;
}

bool DecodeBloscBlock(const BloscHeader& header, Bytes input, MutableBytes output,
                      bool non_temporal) {
  thread_local std::vector<std::byte> scratch;
  if (scratch.size() < output.size()) scratch.resize(output.size());
  const int64_t items = std::ssize(output) / header.item_bytes;
  // Each byte of an element then has a stream of its own.
  const bool split = header.StreamsIn(std::ssize(output)) > 1;
  std::array<const std::byte*, 8> planes = {};
  for (int64_t i = 0; i < header.item_bytes; ++i) {
    planes[i] =
        split || i == 0
            ? TakeStream(header, input,
                         std::span(scratch).subspan(i * items, split ? items : output.size()))
            : planes[0] + i * items;
    if (planes[i] == nullptr) return false;
  }
  Interleave(std::span(planes).first(header.item_bytes), output, non_temporal);
  return true;
}

}  // namespace chunkfeed::server
