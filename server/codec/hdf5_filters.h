// HDF5's filters by their numbers, and the codecs that only HDF5 has or frames in its own way.

#pragma once

#include <cstdint>
#include <span>

#include "server/codec/codec.h"

namespace chunkfeed::server {

// The parameters that a file keeps with a filter.
using FilterValues = std::span<const uint32_t>;

struct Hdf5Filter {
  std::string_view name;
  CodecRef codec;  // null if it leaves the bytes as they are
};

// `own_name` is the file's, for the error if the filter is unknown.
absl::StatusOr<Hdf5Filter> NewHdf5Filter(int64_t id, std::string_view own_name,
                                         FilterValues values);

// From any Codec::spec.
absl::StatusOr<CodecRef> NewCodecOrHdf5Filter(const CodecSpec& spec);

absl::StatusOr<CodecRef> NewBitshuffle(FilterValues values);
CodecRef NewHdf5Fletcher32();
CodecRef NewHdf5Lz4();
CodecRef NewLzf();
// Null if it leaves the values as they are.
absl::StatusOr<CodecRef> NewScaleOffsetFilter(FilterValues values);
absl::StatusOr<CodecRef> NewSzip(FilterValues values);

}  // namespace chunkfeed::server
