#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "server/dataset/field.h"

namespace chunkfeed::server {

// What one ChunkReader has done. Thread-safe.
class ReadCounters {
 public:
  explicit ReadCounters(std::span<const Field> fields) {
    int64_t chunks = 0;
    for (const Field& field : fields)
      first_chunks_.push_back(std::exchange(chunks, chunks + field.chunks()));
    sampled_one_in_ = chunks / (1 << 24) + 1;
    needed_ = std::vector<std::atomic<uint64_t>>(chunks / sampled_one_in_ / 64 + 1);
  }

  // Counts a chunk in `chunks_needed`, once. Beyond 2^24 chunks it samples them.
  void NoteNeeded(size_t field, int64_t chunk) {
    const int64_t number = first_chunks_[field] + chunk;
    if (number % sampled_one_in_ != 0) return;
    const int64_t slot = number / sampled_one_in_;
    const uint64_t bit = uint64_t{1} << slot % 64;
    if ((needed_[slot / 64].fetch_or(bit) & bit) == 0) chunks_needed += sampled_one_in_;
  }

  std::atomic<int64_t> bytes_read = 0;
  std::atomic<int64_t> chunks_decoded = 0;
  std::atomic<int64_t> chunks_needed = 0;
  // Workers' time in decoding and gathering, and in copying from the page cache.
  std::atomic<double> decode_seconds = 0;
  std::atomic<double> read_seconds = 0;
  const std::shared_ptr<RequestCounters> remote = std::make_shared<RequestCounters>();
  // The requests that took each fast path. Tests hold these, since losing one changes no byte.
  std::atomic<int64_t> read_inline = 0;
  std::atomic<int64_t> preloaded = 0;
  std::atomic<int64_t> read_in_place = 0;
  std::atomic<int64_t> decoded_in_place = 0;
  std::atomic<int64_t> read_in_part = 0;

 private:
  std::vector<int64_t> first_chunks_;  // numbers all fields' chunks in one sequence
  int64_t sampled_one_in_ = 1;
  std::vector<std::atomic<uint64_t>> needed_;
};

}  // namespace chunkfeed::server
