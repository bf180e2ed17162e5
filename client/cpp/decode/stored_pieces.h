#pragma once

#include <map>
#include <memory>
#include <string>
#include <tuple>

#include "client/cpp/decode/client_decoding.h"
#include "client/cpp/memory/layout.h"
#include "client/cpp/rpc/connection.h"

namespace chunkfeed::client {

// A chunk as it is stored, whose box lies inside one sample of a batch.
struct ReceivedChunk {
  std::shared_ptr<const PreparedEncoding> encoding;
  int64_t batch;
  size_t array;
  int64_t offset;  // of the box's first element, in the array
  std::string name;
  size_t sender;                      // the daemon's place among the stream's
  std::unique_ptr<std::byte[]> data;  // NOLINT(modernize-avoid-c-arrays): it is not filled first
  int64_t stored_bytes;

  Bytes bytes() const { return {data.get(), static_cast<size_t>(stored_bytes)}; }
};

// Puts a stream's chunks together from the pieces in its frames. Thread-safe.
class StoredPieces {
 public:
  explicit StoredPieces(ClientDecoding& decoding) : decoding_(decoding) {}

  // Takes the rest of the payload, and gives each chunk that is then whole. Fails unless the pieces
  // account for it all and lie inside the first `row_limit` rows.
  absl::Status Add(Call::Message& message, size_t sender, const Layout& layout, int64_t row_limit,
                   absl::FunctionRef<absl::Status(ReceivedChunk)> use);

 private:
  struct Partial {
    ReceivedChunk chunk;
    int64_t received_bytes = 0;
  };

  absl::StatusOr<Partial> Continued(const v1::StreamResponse::StoredChunk& piece);

  ClientDecoding& decoding_;
  Mutex mutex_;
  // By array, row and offset.
  std::map<std::tuple<int32_t, int64_t, int64_t>, Partial> partial_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace chunkfeed::client
