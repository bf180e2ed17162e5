#pragma once

#include <memory>
#include <vector>

#include "server/pipeline/open_file.h"

namespace chunkfeed::server {

// A chunk to read and decode whole.
struct ChunkLoad {
  const Visit* visit;
  Placement placement;
  // Its place in the part. If null, it is owed to the cache, whose waiters gather from it.
  std::byte* destination = nullptr;
};

// The memory that loading it takes.
int64_t LoadBytes(const Field& field, const ChunkLoad& load);

// Finishes or fails each load's visit. Neighbours in the file are read together.
void LoadChunks(const std::shared_ptr<const OpenFile>& file, std::vector<ChunkLoad> loads);

// Reads and checks the file's index, which is owed to the cache under `number`.
void LoadIndex(const std::shared_ptr<const OpenFile>& file, int64_t number, ByteRange range);

}  // namespace chunkfeed::server
