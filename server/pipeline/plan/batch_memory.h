#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <vector>

#include "common/bytes.h"

namespace chunkfeed::server {

// A client's memory that one batch at a time is assembled in. The client can write to it
// at any moment, so nothing read from it may be trusted or reach the cache.
class BatchMemory {
 public:
  // With `collapse`, `bytes` is from MapShared, and gets huge pages as it is first used.
  explicit BatchMemory(MutableBytes memory, bool collapse = false);

  // In its first use, readies the pages of a range for writing. It blocks. Thread-safe.
  void Prepare(MutableBytes range);

  const MutableBytes bytes;
  std::atomic<int64_t> uses = 0;

 private:
  std::vector<std::once_flag> collapsed_;  // by huge page
};

}  // namespace chunkfeed::server
