#pragma once

#include <optional>

#include "absl/functional/function_ref.h"
#include "client/cpp/memory/layout.h"
#include "client/cpp/rpc/connection.h"

namespace chunkfeed::client {

// Some bytes of one array of one batch. They begin `offset` bytes into that array.
struct ReceivedRange {
  int64_t batch;
  size_t array;
  int64_t offset;
  int64_t length;
  std::optional<ScatteredBytes> bytes;  // none if the daemon has put them in place
  // If there are any, the bytes are these whole rows of the stream, and `offset` is 0.
  std::span<const int64_t> rows;
};

inline absl::Status StrayFrame() {
  return Damaged("the daemon sent a frame that does not fit the stream");
}

// Cuts a frame's segments at the batches' edges. Fails unless they lie inside the first `row_limit`
// rows and, if it has no stored chunks, account for the whole payload.
absl::Status ForEachRange(Call::Message& message, const Layout& layout, int64_t row_limit,
                          absl::FunctionRef<absl::Status(ReceivedRange)> use);

// Empty if the two deliver the same arrays in the same order.
std::string SchemaDifferences(const v1::Schema& before, const v1::Schema& now);

inline constexpr const char* kOtherContent =
    "the stored bytes or their attributes differ, or some cannot be read (see chunkfeed verify)";

// Reads a stream's first message, and fails if its schema is not the `expected` one.
absl::StatusOr<v1::StreamResponse::Header> ReadHeader(Call& call, const std::string& dataset,
                                                      const v1::Schema& expected);

}  // namespace chunkfeed::client
