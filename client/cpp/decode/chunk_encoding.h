// What the client and its decoders' module know of a stored chunk.

#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"

namespace chunkfeed::client {

// As the protocol's Codec.
struct CodecName {
  std::string name;
  std::map<std::string, std::string> parameters;
};

// The elements of a decoded chunk that belong in a sample, as runs of bytes.
struct ChunkBox {
  // Strides count bytes. Those in the sample are positive.
  struct Axis {
    int64_t count;
    int64_t chunk_stride;
    int64_t sample_stride;
  };

  int64_t offset = 0;  // of the first run, in the chunk
  int64_t run_bytes = 0;
  std::vector<Axis> axes;  // the slowest first

  // Calls `use` with where each plane of runs begins, and the axis along which its runs lie.
  using UsePlane = absl::FunctionRef<void(int64_t in_chunk, int64_t in_sample, const Axis& runs)>;
  void ForEachPlane(UsePlane use) const {
    axes.empty() ? use(offset, 0, {1, run_bytes, run_bytes}) : Walk(axes, offset, 0, use);
  }

 private:
  static void Walk(std::span<const Axis> rest, int64_t in_chunk, int64_t in_sample, UsePlane use) {
    if (rest.size() == 1) return use(in_chunk, in_sample, rest[0]);
    for (int64_t i = 0; i < rest[0].count; ++i) {
      Walk(rest.subspan(1), in_chunk + i * rest[0].chunk_stride,
           in_sample + i * rest[0].sample_stride, use);
    }
  }
};

// The protocol's Encoding, checked: the box lies inside the decoded chunk.
struct ChunkEncoding {
  std::vector<CodecName> codecs;
  int64_t decoded_bytes = 0;
  ChunkBox box;

  // Whether the chunk can be decoded straight into its place.
  bool is_one_run() const { return box.axes.empty() && box.run_bytes == decoded_bytes; }
};

}  // namespace chunkfeed::client
