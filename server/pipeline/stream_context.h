#pragma once

#include <atomic>
#include <vector>

#include "server/pipeline/engine.h"

namespace chunkfeed::server {

// What one stream's tasks share. It lasts until the last of them has ended.
// Thread-safe.
class StreamContext {
 public:
  StreamContext(Engine& shared_engine, Sampling stream_sampling, int64_t rank, uint64_t epoch,
                bool has_indices);
  ~StreamContext();

  const Field& field(size_t index) const { return sampling.dataset.fields[index]; }

  void Cancel();
  bool cancelled() const { return cancelled_; }

  // Whether a chunk that this stream uses once may serve a later epoch, or another stream.
  bool fits_cache() const { return fits_cache_; }
  bool IsShared() const { return engine.IsShared(interest_); }

  // Counts a chunk in `chunks_needed`, once. Beyond 2^24 chunks it samples them.
  void NoteNeeded(size_t field_index, int64_t chunk);

  Engine& engine;
  const Sampling sampling;
  const bool sequential;
  const bool keeps_plain;
  ChunkCache::Claimant claimant;

  std::atomic<int64_t> bytes_read = 0;
  std::atomic<int64_t> chunks_decoded = 0;
  std::atomic<int64_t> chunks_needed = 0;
  // Workers' time in decoding and gathering, and in copying from the page cache.
  std::atomic<double> decode_seconds = 0;
  std::atomic<double> read_seconds = 0;

 private:
  const uint64_t interest_;
  bool fits_cache_ = false;
  std::atomic<bool> cancelled_ = false;
  std::vector<int64_t> first_chunks_;  // numbers all fields' chunks in one sequence
  int64_t sampled_one_in_ = 1;
  std::vector<std::atomic<uint64_t>> needed_;
};

}  // namespace chunkfeed::server
