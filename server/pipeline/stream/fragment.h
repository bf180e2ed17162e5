#pragma once

#include <memory>
#include <vector>

#include "server/pipeline/plan/fragment_planner.h"
#include "server/pipeline/stream/fragment_builder.h"
#include "server/pipeline/stream/stored_chunks.h"

namespace chunkfeed::server {

// Finished bytes of a stream, and where in its batches they belong.
struct Fragment {
  // The bytes begin `offset` into a row of one of the outputs, and run on from there.
  struct Segment {
    size_t output;
    int64_t row;
    int64_t offset;
    MutableBytes bytes;
    int64_t row_bytes;
  };

  Buffer buffer;
  std::shared_ptr<BatchMemory> memory;  // if set, the segments lie here, and the buffer is empty
  std::vector<Segment> segments;        // else they follow each other in the buffer, and fill it
  std::vector<ZeroCopySlice> slices;    // in the buffer's order
  StoredChunks stored;                  // of the outputs that have no segments
  bool ends_batch = false;
  // As in its FragmentPlan. Where there are `rows`, a segment's row is an index into them.
  std::vector<int64_t> rows;
  int64_t rows_done = 0;
  int64_t samples = 0;  // that it completes
  // In a ragged stream, each output's sample shape in the fragment's one batch.
  std::shared_ptr<const std::vector<Shape>> shapes;

  // What stands at a range of the buffer. Read a fragment only through this.
  absl::InlinedVector<Bytes, 4> Contents(Bytes range) const;
  // Copies it into the memory of its one batch, which begins with `first_row`.
  Fragment CopyTo(std::shared_ptr<BatchMemory> batch_memory, std::span<const int64_t> array_offsets,
                  int64_t first_row) const;
};

// Reserves a fragment's memory and fills it. `done` runs once, on a worker, and must keep `order`
// and the plan's `array_offsets` alive.
void AssembleFragment(const std::shared_ptr<StreamContext>& context, const Order& order,
                      FragmentPlan fragment_plan,
                      absl::AnyInvocable<void(absl::StatusOr<Fragment>)> done);

}  // namespace chunkfeed::server
