// The part of a fragment that its client decodes.

#pragma once

#include <memory>
#include <vector>

#include "server/kernels/mover.h"
#include "server/pipeline/stream/stream_context.h"

namespace chunkfeed::server {

// As the protocol's Encoding and StoredChunk.
struct StoredEncoding {
  const Field* field;
  std::shared_ptr<const CodecChain> codecs;  // null if there are none
  int64_t decoded_bytes;
  int64_t offset;
  Axes axes;

  bool operator==(const StoredEncoding&) const = default;
};

struct StoredChunk {
  StoredEncoding encoding;
  size_t output;
  int64_t row;
  int64_t offset;
  int64_t number;  // in its field
  Bytes bytes;
};

struct StoredChunks {
  std::shared_ptr<const BatchPlan> batch;  // which has their fields
  Buffer buffer;                           // which has their bytes
  std::vector<StoredChunk> chunks;         // by row
};

// One member's share of a tile. The plan has no destination.
struct StoredGather {
  GatherPlan plan;
  size_t output;
  int64_t tile_offset;  // in a sample
};

// Reads the chunks without decoding them. One that a client could not decode, or that has grown in
// storage, is decoded after all, and a missing one comes as its fill value. `rows` has the
// stream's row for each of the plans'. Call on a worker; `done` runs on one.
void ReadStoredChunks(std::shared_ptr<StreamContext> context, std::vector<StoredGather> gathers,
                      std::vector<int64_t> rows,
                      absl::AnyInvocable<void(absl::StatusOr<StoredChunks>)> done);

}  // namespace chunkfeed::server
