#pragma once

#include <memory>
#include <vector>

#include "chunkfeed/batch.h"
#include "client/cpp/memory/batch_buffer.h"
#include "client/cpp/memory/layout.h"

namespace chunkfeed {

// What a Batch's copies share.
struct Batch::Contents {
  Contents(std::shared_ptr<const client::Layout> batch_layout,
           std::shared_ptr<client::BatchBuffer> batch_buffer, int64_t batch_rows);

  static const Contents& Of(const Batch& batch) { return *batch.contents_; }

  const std::shared_ptr<const client::Layout> layout;
  const std::shared_ptr<client::BatchBuffer> buffer;
  const int64_t rows;
  std::vector<int64_t> shapes;  // all the arrays', end to end
  std::vector<Array> arrays;
  Mutex mutex;  // for the buffer
};

}  // namespace chunkfeed
