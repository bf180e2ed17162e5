// Which bytes of which chunks make up some rows of one field. Pure functions.

#pragma once

#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/format/field.h"
#include "server/pipeline/moment.h"

namespace chunkfeed::server {

// A box inside one sample, over the field's axes after the first.
struct Slab {
  size_t field = 0;
  Shape origin;
  Shape extent;
  int64_t field_offset = 0;  // of the field among a sample's fields, in bytes
};

// Consecutive rows of a chunk that go to consecutive rows of the destination.
struct RowRun {
  int64_t band;  // the chunk's coordinate on the first axis
  int64_t from;
  int64_t to;
  int64_t count;
};

// Where a slab meets the chunks that differ only in their band.
struct Column {
  int64_t number = 0;  // of the chunk in band 0
  Shape origin;        // inside the chunk
  Shape extent;
  int64_t to_offset = 0;    // inside a row of the destination
  int64_t last_offset = 0;  // of the chunk's last element, as in Moment
};

// All that one part takes from one chunk. With no rows, it only loads the chunk.
struct Visit {
  int64_t chunk;
  const Column* column;
  std::span<const RowRun> rows;
  Moment last_use;
};

// The same slab of several samples, packed in C order. Its visits point into it, so it
// may be moved but not copied.
struct Part {
  size_t field = 0;
  int64_t item_bytes = 0;
  std::byte* destination = nullptr;
  Shape strides;  // of the destination, rows first
  std::vector<Column> columns;
  std::vector<RowRun> runs;
  std::vector<Visit> visits;  // by chunk number
  bool may_borrow = false;    // a cached chunk may stand in for a row; see Loan

  Part() = default;
  Part(Part&&) = default;
};

// Whether each sample is just one chunk, large enough to be worth sending uncopied.
bool LendsChunks(const Field& field);

// Gives the last position at which the stream may need a sample below `sample_end`.
using LastUse = absl::FunctionRef<int64_t(int64_t sample_end)>;

// With a null `destination`, the visits only load the samples' chunks.
Part PlanPart(const Field& field, const Slab& slab, std::span<const int64_t> samples,
              std::byte* destination, LastUse last_use);

}  // namespace chunkfeed::server
