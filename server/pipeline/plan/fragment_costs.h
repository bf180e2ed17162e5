#pragma once

#include "server/sampling/sampling.h"

namespace chunkfeed::server {

// The room for a chunk that is sent as stored, which may be a little more than its samples take.
constexpr int64_t StoredChunkRoom(int64_t sample_bytes) {
  return sample_bytes + sample_bytes / 64 + 64;
}

// The memory that fragments take: their bytes, and the records that assembling them needs.
class FragmentCosts {
 public:
  // `sampling` must outlive it. `all_fragments` is what all streams' fragments may take.
  FragmentCosts(const Sampling& sampling, int64_t all_fragments);

  // Fragments aim at the usual cost. A sample that costs more than the most is split.
  int64_t usual() const;
  // The records that any fragment has, for a table of many columns.
  int64_t fixed() const;
  int64_t most() const { return most_; }
  int64_t sample() const { return sample_; }
  int64_t sample_bytes() const { return sample_bytes_; }  // of that
  bool splits_samples() const { return sample_ > most_; }

  // Where each fragment reads its chunks again, fragments are as large as they can be. Their rows
  // then share the records of those chunks. `in_place` ones lie in a client's memory.
  int64_t MostRows(bool in_place) const;
  int64_t OfManyRows(int64_t rows, bool in_place) const;

  // What a row takes besides, if its narrow columns are neither packed nor short rows.
  int64_t OfRuns() const;

  // For a tile of this extent that is aligned to chunks, or lies inside one.
  int64_t OfTile(size_t output, ShapeView extent) const;

  // The extent of an output's tiles. Leading axes are shortened first, so that they are contiguous.
  // Those of an output that is sent as stored need not be, and are never shorter than a chunk.
  Shape TileShape(size_t output) const;

  // The chunks that have to stay decoded because several tiles of a sample cut through each.
  int64_t SplitChunkBytes() const;

 private:
  // Roughly how much of each of an output's axes one chunk fills.
  Shape ChunkExtent(size_t output) const;
  bool HasOwnChunks(const Usage& usage) const;
  int64_t OfFurtherRow(bool in_place) const;

  const Sampling& sampling_;
  const int64_t all_fragments_;
  const int64_t most_;
  int64_t sample_;
  int64_t members_ = 0;
  // Of a sample's cost: its bytes, and the records of chunks that other samples use too.
  int64_t sample_bytes_ = 0;
  int64_t shared_chunks_cost_ = 0;
  int64_t working_chunks_cost_ = 0;  // the records of all such chunks that are in use at a time
};

}  // namespace chunkfeed::server
