#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <string>

#include "chunkfeed/v1/feed.pb.h"
#include "client/cpp/base/warning_queue.h"
#include "client/cpp/decode/decoders_module.h"
#include "common/mutex.h"

namespace chunkfeed::client {

enum class DecodedOn : uint8_t { kDaemon, kCpu, kGpu };

// One of a frame's encodings, ready for use.
struct PreparedEncoding {
  ChunkEncoding encoding;
  std::string field;  // for messages
  std::unique_ptr<ChunkDecoder> decoder;
  ChunkBox in_sample;  // the box, with runs as long as they are in the sample
  int64_t box_bytes;
  int64_t reach_bytes;  // in the sample, from the box's first element to its end
  bool is_fill;         // of a missing chunk
};

// What a loader's streams decode with: its threads, its GPU's decoder, and the encodings that it
// has met. Thread-safe after Start.
class ClientDecoding {
 public:
  // Loads the module. For a GPU, it adds a warning if that will not decode, or the first time that
  // it will.
  static absl::StatusOr<std::unique_ptr<ClientDecoding>> Open(const v1::Schema& schema,
                                                              bool for_gpu,
                                                              std::vector<std::string>& warnings);

  // Before the first stream. `gpu` may be null.
  void Start(const std::shared_ptr<const Gpu>& gpu);

  // Where an array's usual chunk is decoded.
  DecodedOn PlaceOf(const v1::Schema::StoredArray& array) const;

  // It checks the message, which came from the network.
  absl::StatusOr<std::shared_ptr<const PreparedEncoding>> Prepare(
      const v1::StreamResponse::Encoding& message, int64_t item_bytes);

  DecoderThreads& threads() const { return *threads_; }
  GpuDecoder* gpu() const { return uses_gpu_ ? gpu_.get() : nullptr; }  // or null

  // Leaves all later chunks to the processors, with a warning.
  void StopUsingGpu(const absl::Status& cause);
  std::vector<std::string> TakeWarnings() { return warnings_.Take(); }

 private:
  explicit ClientDecoding(const DecodersModule& module) : module_(module) {}

  const DecodersModule& module_;
  std::atomic<bool> uses_gpu_ = false;
  WarningQueue warnings_;
  std::shared_ptr<GpuDecoder> gpu_;
  Mutex mutex_;
  // By the message and the size of an element.
  std::map<std::pair<std::string, int64_t>, std::shared_ptr<const PreparedEncoding>> prepared_
      ABSL_GUARDED_BY(mutex_);
  std::unique_ptr<DecoderThreads> threads_;
};

}  // namespace chunkfeed::client
