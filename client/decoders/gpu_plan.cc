#include "client/decoders/gpu_plan.h"

#include <blosc.h>
#include <zstd.h>

#include <algorithm>
#include <array>

#include "common/shape.h"
#include "common/size.h"
#include "common/text.h"
#include "server/codec/compressors/blosc_block.h"

namespace chunkfeed::client {
namespace {

using Algorithm = GpuPlan::Algorithm;
using Stream = GpuPlan::Stream;

// The kernels count bytes in 32 bits, and Adler-32's sums must fit in 64.
constexpr int64_t kLargestGpuChunkBytes = 256 * kMiB;

// Each is an entry in a launch's tables.
constexpr int64_t kMostPlanes = 1 << 16;

// These fill in a stream's algorithm and checksum, and strip its framing. False if it is unusual.

// RFC 8878: one frame, which gives its size, and has no dictionary and no checksum.
bool UnwrapZstd(Stream& stream) {
  constexpr std::byte kChecksumAndDictionaryBits{0b111};
  const Bytes frame = stream.stored;
  stream.algorithm = Algorithm::kZstd;
  return frame.size() > 4 && Load<uint32_t>(frame.data()) == ZSTD_MAGICNUMBER &&
         (frame[4] & kChecksumAndDictionaryBits) == std::byte{0} &&
         ZSTD_findFrameCompressedSize(frame.data(), frame.size()) == frame.size() &&
         ZSTD_getFrameContentSize(frame.data(), frame.size()) == static_cast<size_t>(stream.bytes);
}

// RFC 1950, without a dictionary.
bool UnwrapZlib(Stream& stream) {
  const Bytes all = stream.stored;
  if (all.size() <= 6) return false;
  const uint16_t header = __builtin_bswap16(Load<uint16_t>(all.data()));
  stream.algorithm = Algorithm::kDeflate;
  stream.stored = all.subspan(2, all.size() - 6);
  stream.checksum_kind = GpuPlan::Checksum::kAdler32;
  stream.checksum = __builtin_bswap32(Load<uint32_t>(all.last(4).data()));
  return (header & 0x8f20) == 0x0800 && header % 31 == 0;
}

// RFC 1952, without a name or other extras. The size at the end is only the last member's.
bool UnwrapGzip(Stream& stream) {
  const Bytes all = stream.stored;
  if (all.size() <= 18) return false;
  stream.algorithm = Algorithm::kDeflate;
  stream.stored = all.subspan(10, all.size() - 18);
  stream.checksum_kind = GpuPlan::Checksum::kCrc32;
  stream.checksum = Load<uint32_t>(all.last(8).data());
  return Load<uint32_t>(all.data()) == 0x00088b1f &&
         Load<uint32_t>(all.last(4).data()) == stream.bytes;
}

bool UnwrapBareLz4(Stream& stream) {
  stream.algorithm = Algorithm::kLz4;
  return !stream.stored.empty();
}

// numcodecs puts the size first.
bool UnwrapLz4(Stream& stream) {
  if (stream.stored.size() < 4 || Load<int32_t>(stream.stored.data()) != stream.bytes) return false;
  stream.stored = stream.stored.subspan(4);
  return UnwrapBareLz4(stream);
}

template <bool (*kUnwrap)(Stream&)>
bool AddOnlyStream(Bytes stored, GpuPlan& plan) {
  return kUnwrap(
      plan.streams.emplace_back(Stream{Algorithm::kNone, stored, 0, plan.encoding.decoded_bytes}));
}

bool AddBloscStreams(Bytes stored, GpuPlan& plan) {
  constexpr int64_t kHeader = sizeof(server::BloscHeader);
  if (std::ssize(stored) < kHeader) return false;
  const auto header = Load<server::BloscHeader>(stored.data());
  const int64_t bytes = plan.encoding.decoded_bytes;
  const auto unwrap = header.format() == BLOSC_LZ4_FORMAT    ? UnwrapBareLz4
                      : header.format() == BLOSC_ZSTD_FORMAT ? UnwrapZstd
                      : header.format() == BLOSC_ZLIB_FORMAT ? UnwrapZlib
                                                             : nullptr;
  if (header.version != BLOSC_VERSION_FORMAT || header.compressor_version != 1 ||
      (header.flags & 0xf & ~BLOSC_DOSHUFFLE) != 0 || unwrap == nullptr ||
      plan.shuffled_item_bytes > 1 || header.item_bytes == 0 || header.decoded_bytes != bytes ||
      header.block_bytes < 1 || header.block_bytes > bytes ||
      header.block_bytes % header.item_bytes != 0 || bytes % header.item_bytes != 0 ||
      header.stored_bytes > std::ssize(stored) ||
      header.stored_bytes < kHeader + 4 * CeilDiv(bytes, header.block_bytes))
    return false;
  stored = stored.first(header.stored_bytes);
  if ((header.flags & BLOSC_DOSHUFFLE) != 0) plan.shuffled_item_bytes = header.item_bytes;
  plan.block_bytes = header.block_bytes;
  int64_t unclaimed_bytes = std::ssize(stored);  // blocks that overlap could take far more
  for (int64_t offset = 0; offset < bytes;) {
    const size_t start = Load<uint32_t>(&stored[kHeader + 4 * (offset / header.block_bytes)]);
    if (start > stored.size()) return false;
    Bytes block = stored.subspan(start);
    const int64_t block_bytes = std::min<int64_t>(header.block_bytes, bytes - offset);
    const int64_t count = header.StreamsIn(block_bytes);
    for (int64_t i = 0; i < count; ++i, offset += block_bytes / count) {
      const std::optional<Bytes> taken = server::TakeBloscStream(block);
      if (!taken || (unclaimed_bytes -= std::ssize(*taken)) < 0) return false;
      Stream& stream =
          plan.streams.emplace_back(Stream{Algorithm::kNone, *taken, offset, block_bytes / count});
      if (std::ssize(*taken) != stream.bytes && !unwrap(stream)) return false;
    }
  }
  return true;
}

}  // namespace

std::optional<GpuCodecs> GpuCodecs::Of(const server::CodecChain& chain) {
  using Compressor = std::pair<std::string_view, bool (*)(Bytes, GpuPlan&)>;
  constexpr std::array kCompressors = {
      Compressor("blosc", AddBloscStreams), Compressor("gzip", AddOnlyStream<UnwrapGzip>),
      Compressor("lz4", AddOnlyStream<UnwrapLz4>), Compressor("zlib", AddOnlyStream<UnwrapZlib>),
      Compressor("zstd", AddOnlyStream<UnwrapZstd>)};
  GpuCodecs result;
  std::span<const server::CodecRef> codecs = chain.codecs();
  for (; !codecs.empty() && !codecs.back()->needs_output();
       codecs = codecs.first(codecs.size() - 1))
    result.checksums_.push_back(codecs.back());
  if (codecs.size() == 2 && codecs[0]->spec()->name == "shuffle") {
    result.shuffled_item_bytes_ =
        ParseNumber<int64_t>(codecs[0]->spec()->Get("elementsize", "4")).value_or(1);
    codecs = codecs.subspan(1);
  }
  if (codecs.size() != 1) return std::nullopt;
  const auto* known = std::ranges::find(kCompressors, codecs[0]->spec()->name, &Compressor::first);
  if (known == kCompressors.end()) return std::nullopt;
  result.add_streams_ = known->second;
  return result;
}

std::unique_ptr<GpuPlan> GpuCodecs::Plan(const ChunkEncoding& encoding, Bytes stored) const {
  int64_t planes = 1;
  for (size_t i = 1; i < encoding.box.axes.size(); ++i) planes *= encoding.box.axes[i - 1].count;
  const int64_t plane_bytes =
      encoding.box.run_bytes * (encoding.box.axes.empty() ? 1 : encoding.box.axes.back().count);
  if (std::max(encoding.decoded_bytes, plane_bytes) > kLargestGpuChunkBytes ||
      planes > kMostPlanes || encoding.decoded_bytes % shuffled_item_bytes_ != 0)
    return nullptr;
  for (const server::CodecRef& checksum : checksums_) {
    const absl::StatusOr<Bytes> content = checksum->Decode(stored, {});
    if (!content.ok()) return nullptr;
    stored = *content;
  }
  auto plan = std::make_unique<GpuPlan>(encoding);
  plan->shuffled_item_bytes = shuffled_item_bytes_;
  plan->block_bytes = encoding.decoded_bytes;
  return add_streams_(stored, *plan) ? std::move(plan) : nullptr;
}

}  // namespace chunkfeed::client
