#pragma once

#include <optional>

#include "server/kernels/tiled_converter.h"
#include "server/sampling/shaping/outputs.h"

namespace chunkfeed::server {

// A box inside one sample of an output, which is contiguous in it unless it is sent as stored.
struct SampleTile {
  size_t output = 0;
  Shape origin;
  Shape extent;
  int64_t output_offset = 0;  // of the output among a sample's outputs, in bytes
};

// Which of a field's positions are wanted, and where they go. Each Shape has an entry for each
// stored axis, and strides count from the first wanted position.
struct OutputMapping {
  size_t field = 0;
  Shape begin;
  Shape end;
  Shape mirror;  // where a sample is flipped, position j stands for `mirror` - j

  int64_t offset = 0;  // in a row of the destination
  int64_t row_bytes = 0;
  Shape strides;
  Axes repeats;  // along which the same elements are written again

  const Conversion* conversion = nullptr;  // null for a plain copy
  Moments moments;
  Shape moment_strides;

  int64_t sample_offset = 0;  // of the first wanted position, as in StreamPosition
};

// A member's share of a tile, if it has one. `output` must outlive the result.
std::optional<OutputMapping> MappingOf(const Output& output, const Member& member,
                                       const SampleTile& tile);

// All of a selection, unconverted and in C order, at `offset` in rows of `row_bytes`.
OutputMapping WholeMapping(size_t field, const FieldSelection& selection, int64_t item_bytes,
                           int64_t offset, int64_t row_bytes);

}  // namespace chunkfeed::server
