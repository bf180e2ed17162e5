// Moves a visit's bytes to their place in a part. `strides` are the chunk's, in bytes.

#pragma once

#include <vector>

#include "server/io/reader.h"
#include "server/pipeline/visit.h"

namespace chunkfeed::server {

void Gather(const Part& part, const Visit& visit, const std::byte* chunk, ShapeView strides);

// For a missing chunk.
void Fill(const Part& part, const Visit& visit, Bytes element);

// For an uncompressed chunk at `offset` in its file: reads that do what Gather would.
void AppendExtents(const Part& part, const Visit& visit, int64_t offset, ShapeView strides,
                   std::vector<Extent>& extents);

// Where the decoded chunk can go whole, or null if the visit is not just that.
std::byte* WholeChunkDestination(const Part& part, const Visit& visit, ShapeView strides,
                                 int64_t chunk_bytes);

// Reverses the bytes of each word.
void SwapBytes(MutableBytes bytes, int64_t word_bytes);
void SwapGathered(const Part& part, const Visit& visit, int64_t word_bytes);

}  // namespace chunkfeed::server
