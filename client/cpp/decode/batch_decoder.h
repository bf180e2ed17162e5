#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <optional>

#include "client/cpp/decode/client_decoding.h"
#include "client/cpp/decode/stored_pieces.h"
#include "client/cpp/memory/batch_buffer.h"

namespace chunkfeed::client {

// What one stream's decoding has come to. Thread-safe.
struct DecodeCounters {
  explicit DecodeCounters(size_t arrays) : bytes(arrays) {}

  std::vector<std::array<std::atomic<int64_t>, 3>> bytes;  // by array, and by DecodedOn
  std::atomic<int64_t> chunks = 0;                         // decoded on this host
  std::atomic<double> cpu_seconds = 0;
};

// Decodes one batch's chunks into its buffer: on the GPU those that suit it, a launch at a time,
// and the others on the calling thread. Its references must outlive it.
class BatchDecoder {
 public:
  struct Failure {
    absl::Status status;
    size_t sender;  // as in ReceivedChunk
  };

  BatchDecoder(ClientDecoding& decoding, DecodeCounters& counters,
               std::shared_ptr<const Layout> layout, std::shared_ptr<BatchBuffer> buffer)
      : decoding_(decoding),
        counters_(counters),
        layout_(std::move(layout)),
        buffer_(std::move(buffer)) {}

  // Thread-safe. Errors are kept for Finish.
  void Decode(ReceivedChunk chunk);
  void Fail(const absl::Status& status, size_t sender);

  // After the last Decode, and before the buffer is sealed.
  void LaunchRest();

  // For the consumer, once the buffer is sealed and has its GPU memory. It waits for the GPU. Any
  // chunk that has failed there is decoded again on this thread, which tells if it is damaged.
  std::optional<Failure> Finish();

 private:
  struct PlannedChunk {
    ReceivedChunk chunk;
    std::unique_ptr<GpuChunk> plan;
  };
  struct Launch {
    std::vector<PlannedChunk> chunks;
    int64_t decoded_bytes = 0;
    std::unique_ptr<GpuLaunch> on_gpu;
  };

  absl::Status DecodeOnCpu(const ReceivedChunk& chunk);
  void Count(const ReceivedChunk& chunk, DecodedOn place);
  void Start(const std::shared_ptr<Launch>& launch);
  absl::Status Check(const Launch& launch, size_t& sender);

  ClientDecoding& decoding_;
  DecodeCounters& counters_;
  const std::shared_ptr<const Layout> layout_;
  const std::shared_ptr<BatchBuffer> buffer_;

  Mutex mutex_;
  std::shared_ptr<Launch> next_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::shared_ptr<Launch>> started_ ABSL_GUARDED_BY(mutex_);
  std::optional<Failure> failure_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace chunkfeed::client
