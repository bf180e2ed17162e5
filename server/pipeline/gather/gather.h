// Moves an access's elements to their place in a GatherPlan's destination. `strides` are the
// chunk's, in bytes.

#pragma once

#include <optional>
#include <vector>

#include "server/kernels/mover.h"
#include "server/kernels/tiled_converter.h"
#include "server/pipeline/plan/gather_plan.h"
#include "server/read/chunk_subset.h"
#include "server/storage/object.h"

namespace chunkfeed::server {

// Gathers one plan's accesses, and remembers how for the next that is alike. Not thread-safe.
class Gatherer {
 public:
  explicit Gatherer(const GatherPlan& gather) : gather_(gather) {}

  // With a `subset`, the chunk holds only that. It fails if a value cannot be converted.
  absl::Status Gather(const ChunkAccess& access, const std::byte* chunk, ShapeView strides,
                      const ChunkSubset* subset = nullptr);

  // For a missing chunk.
  absl::Status Fill(const ChunkAccess& access, Bytes element);

 private:
  const GatherPlan& gather_;
  Axes axes_;
  std::optional<Mover> mover_;
  std::optional<TiledConverter> converter_;
};

// For an uncompressed chunk at `offset` in its file: reads that do what gathering would. It
// adds none, and returns false, if there is a conversion or they would be many and short.
bool AppendExtents(const GatherPlan& gather, const ChunkAccess& access, int64_t offset,
                   ShapeView strides, std::vector<Extent>& extents);

// Calls `use` with each box that an access takes from its chunk, row by row. `start.to` counts
// from the row's start.
void ForEachRowBox(const GatherPlan& gather, const ChunkAccess& access, ShapeView strides,
                   absl::FunctionRef<void(int64_t row, const Axes& axes, Start start)> use);

// Where the decoded chunk can go whole, or null if the access is not just that.
std::byte* WholeChunkDestination(const GatherPlan& gather, const ChunkAccess& access,
                                 ShapeView strides, int64_t chunk_bytes);

}  // namespace chunkfeed::server
