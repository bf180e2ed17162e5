#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <vector>

#include "client/cpp/decode/batch_decoder.h"
#include "client/cpp/rpc/segments.h"
#include "common/steps.h"

namespace chunkfeed::client {

// The batches of one stream that are being filled, from the frames of one daemon or several.
//
// Thread-safe. Bytes are copied outside the lock, so each daemon's thread copies its own. Stored
// chunks go on to the decoders' threads.
class BatchAssembler {
 public:
  // The schema and `decoding` must outlive the assembler.
  struct Plan {
    const v1::Schema& schema;
    Steps steps;
    std::shared_ptr<const Layout> layout;  // for the first batch, which is the largest
    std::shared_ptr<BatchBufferPool> buffers;
    ClientDecoding* decoding = nullptr;  // if chunks come as they are stored
    bool attaches_memory = false;        // the buffers have no GPU memory of their own
  };

  struct Written {
    std::shared_ptr<const Layout> layout;
    std::shared_ptr<BatchBuffer> buffer;
    std::unique_ptr<BatchDecoder> decoder;  // null unless some of it has come as chunks
  };

  // `on_decoded` is called on a decoder's thread, when that has made a batch whole.
  BatchAssembler(Plan plan, bool in_shares, std::function<void()> on_decoded);

  // Gives a batch its buffer beforehand, for the daemon to write to, and returns its region.
  absl::StatusOr<uint64_t> Offer(int64_t batch);

  // For a batch that has no GPU memory yet. Null for a ragged one that has not begun.
  std::shared_ptr<const Layout> LayoutToAttach(int64_t batch);
  absl::Status Attach(int64_t batch, std::unique_ptr<FrameworkMemory> memory);

  // Fails if the frame lies beyond the first `row_limit` rows, or makes no sense. `sender` is as in
  // ReceivedChunk.
  absl::Status AddFrame(Call::Message& message, size_t sender, int64_t row_limit);

  // Gives those that are whole and next in order, under its lock.
  void TakeWhole(absl::FunctionRef<void(Written)> take);

  // Waits until the decoders' threads have none of its chunks. Call it before destroying.
  void AwaitDecoders();
  // They pass over those that they have not begun, whose batches are then never whole.
  void Cancel() { cancelled_ = true; }

  double gpu_wait_seconds() const { return gpu_wait_seconds_; }
  int64_t shared_bytes() const { return shared_bytes_; }
  const DecodeCounters& decode_counters() const { return decode_counters_; }

 private:
  struct Filling : Written {
    int64_t missing_bytes = 0;
    int writers = 0;
    bool sealed = false;
    // In shares, since a count of bytes would not notice one row twice and another never.
    std::vector<bool> rows_seen;
  };

  absl::StatusOr<std::shared_ptr<BatchBuffer>> NewBuffer(const Layout& layout);
  absl::StatusOr<std::shared_ptr<const Layout>> LayoutOf(const v1::StreamResponse& head);
  absl::Status AddRange(const std::shared_ptr<const Layout>& layout, const ReceivedRange& range);
  absl::Status AddChunk(ReceivedChunk chunk);
  absl::StatusOr<Filling*> Begin(const std::shared_ptr<const Layout>& layout,
                                 const ReceivedRange& range, bool is_chunk);
  absl::Status Start(Filling& filling, const std::shared_ptr<const Layout>& layout,
                     const ReceivedRange& range) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool End(Filling& filling);
  absl::Status Seal(Filling& filling, int64_t batch) const;
  void MarkSealed(Filling& filling);
  bool WaitsForSeal(const Layout& layout, size_t array) const;

  const Plan plan_;
  const bool in_shares_;
  const std::function<void()> on_decoded_;
  std::optional<StoredPieces> pieces_;
  std::vector<bool> is_stored_;  // by array: whether it may come as chunks
  DecodeCounters decode_counters_;
  std::atomic<double> gpu_wait_seconds_ = 0;
  std::atomic<int64_t> shared_bytes_ = 0;
  std::atomic<bool> cancelled_ = false;

  Mutex mutex_;
  // These are by batch.
  std::map<int64_t, std::shared_ptr<BatchBuffer>> offered_ ABSL_GUARDED_BY(mutex_);
  std::map<int64_t, Filling> filling_ ABSL_GUARDED_BY(mutex_);
  // Whichever of a buffer and its GPU memory comes first waits for the other.
  std::map<int64_t, Written> without_memory_ ABSL_GUARDED_BY(mutex_);
  std::map<int64_t, std::unique_ptr<FrameworkMemory>> without_buffer_ ABSL_GUARDED_BY(mutex_);
  int64_t taken_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t decoding_ ABSL_GUARDED_BY(mutex_) = 0;  // chunks
  std::condition_variable decoded_;
};

}  // namespace chunkfeed::client
