#pragma once

#include <array>
#include <span>
#include <vector>

#include "client/decoders/gpu_kernels.h"
#include "client/decoders/gpu_plan.h"
#include "common/shape.h"

namespace chunkfeed::client {

inline constexpr int64_t kStreamAlignment = 16;  // of each stored stream
inline constexpr int64_t kTableAlignment = 256;  // as of cudaMalloc

constexpr int64_t RoundUp(int64_t bytes, int64_t multiple) {
  return CeilDiv(bytes, multiple) * multiple;
}

// A stream with its addresses on the GPU.
struct PlacedStream {
  const GpuPlan::Stream* stream;
  size_t chunk;
  uint64_t from;
  uint64_t to;
};

// What the GPU does with some chunks, in the order in which it runs.
struct LaunchSteps {
  // `to` has each chunk's place. The streams lie in turn from `stored` on. For the sizes alone,
  // `to` may be empty.
  LaunchSteps(std::span<const GpuPlan* const> plans, std::span<const uint64_t> to, uint64_t stored,
              uint64_t scratch);

  std::array<std::vector<PlacedStream>, 3> compressed;  // by algorithm
  std::vector<ByteCopy> uncompressed;
  std::vector<PlacedStream> with_crc32;
  std::vector<PlacedStream> with_adler32;
  std::vector<ByteCopy> unshuffles;
  std::vector<ByteCopy> planes;  // of the boxes that are not all of a chunk, or not one run

  int64_t stored_bytes = 0;
  int64_t scratch_bytes = 0;

 private:
  void Add(const PlacedStream& placed);
  void AddUnshuffle(const GpuPlan& plan, uint64_t from, uint64_t to);
  void AddBox(const ChunkBox& box, uint64_t from, uint64_t to);
};

}  // namespace chunkfeed::client
