// The memory that a batch lands in.

#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "common/mutex.h"
#include "common/status.h"

namespace chunkfeed::client {

// One batch's memory, used over and over: Prepare, Landed for each write, Seal, UseOn
// for each consumer, Release. A batch that is abandoned skips to Release. One thread at
// a time uses it.
class Slot {
 public:
  virtual ~Slot() = default;

  // Where frames are written, and the GPU's copy of that, if any.
  virtual std::byte* host() const = 0;
  virtual std::byte* device() const { return nullptr; }

  // Waits until the host memory may be written.
  virtual absl::Status Prepare() { return absl::OkStatus(); }
  virtual absl::Status Landed(int64_t /*offset*/, int64_t /*bytes*/) { return absl::OkStatus(); }
  virtual absl::Status Seal() { return absl::OkStatus(); }
  virtual absl::Status UseOn(void* /*cuda_stream*/) { return absl::OkStatus(); }
  virtual void Release() {}
};

using SlotMaker = std::function<absl::StatusOr<std::unique_ptr<Slot>>(int64_t bytes)>;

// For "cpu", "cuda" or "cuda:N". Fails at once if there is no such device.
absl::StatusOr<SlotMaker> SlotMakerFor(const std::string& device);

// Slots of one size. It grows while the user keeps batches, and shrinks again after.
// Thread-safe. A slot may outlive the pool.
class SlotPool : public std::enable_shared_from_this<SlotPool> {
 public:
  SlotPool(SlotMaker maker, int64_t slot_bytes, size_t most_spare)
      : maker_(std::move(maker)), slot_bytes_(slot_bytes), most_spare_(most_spare) {}

  // A prepared slot, which comes back when the last reference goes.
  absl::StatusOr<std::shared_ptr<Slot>> Take();

  int64_t slot_bytes() const { return slot_bytes_; }

 private:
  const SlotMaker maker_;
  const int64_t slot_bytes_;
  const size_t most_spare_;
  Mutex mutex_;
  std::vector<std::unique_ptr<Slot>> spare_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace chunkfeed::client
