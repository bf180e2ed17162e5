#pragma once

#include <string>
#include <vector>

#include "chunkfeed/v1/feed.pb.h"
#include "common/status.h"

namespace chunkfeed::client {

// Where a batch's arrays lie in its buffer.
struct Layout {
  struct Array {
    std::string name;
    std::string dtype;
    std::vector<int64_t> sample_shape;
    int64_t item_bytes;
    int64_t sample_bytes;
    int64_t offset;

    bool operator==(const Array&) const = default;
  };

  // For batches of up to `rows` samples. It checks the schema, which came from the network.
  static absl::StatusOr<Layout> Of(const v1::Schema& schema, int64_t rows);

  // The protocol puts "_indices" and "_valid" last.
  size_t indices_array() const { return arrays.size() - 2; }
  size_t valid_array() const { return arrays.size() - 1; }

  std::vector<Array> arrays;
  int64_t rows = 0;
  int64_t sample_bytes = 0;
  int64_t buffer_bytes = 0;

  bool operator==(const Layout&) const = default;
};

}  // namespace chunkfeed::client
