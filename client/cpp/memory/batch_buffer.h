// The memory that a batch lands in.

#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "client/cpp/memory/framework_memory.h"
#include "client/cpp/memory/shared_memory.h"
#include "common/mutex.h"
#include "common/status.h"

namespace chunkfeed::client {

// Some of an array's bytes: `count` runs, each `pitch` bytes after the last.
struct ArrayRange {
  size_t array;
  int64_t offset;
  int64_t bytes;
  int64_t count = 1;
  int64_t pitch = 0;
};

// One batch's memory, used over and over: Prepare, Begin, Written for each write, Seal, UseOn
// for each consumer, Release. A batch that is abandoned skips to Release. Several threads at once
// may call Written, Enqueue and Attach.
class BatchBuffer {
 public:
  // Queues work on the GPU's stream for copies, given the arrays' addresses. It runs in a Scope.
  using GpuWork = std::function<absl::Status(std::span<const uint64_t> arrays)>;

  virtual ~BatchBuffer() = default;

  // Where frames are written.
  virtual std::byte* host() const = 0;
  // The GPU that the batch goes to, if any, and an array's place there.
  virtual std::optional<int> gpu() const { return std::nullopt; }
  virtual void* OnGpu(size_t /*array*/) const { return nullptr; }
  // Of the memory that is attached, if any.
  virtual void* owner() const { return nullptr; }

  // Waits until the host memory may be written.
  virtual absl::Status Prepare() { return absl::OkStatus(); }
  virtual void Begin(const std::shared_ptr<const Layout>& /*layout*/) {}
  // For a buffer without GPU memory of its own, at any time after Begin. Copies wait until then.
  virtual absl::Status Attach(std::unique_ptr<FrameworkMemory> /*memory*/) {
    return absl::OkStatus();
  }
  virtual absl::Status Written(const ArrayRange& /*range*/) { return absl::OkStatus(); }
  virtual absl::Status Enqueue(const GpuWork& /*work*/) { return absl::OkStatus(); }
  // All that has been written is then on its way to the GPU.
  virtual absl::Status Seal() { return absl::OkStatus(); }
  virtual absl::Status UseOn(void* /*cuda_stream*/) { return absl::OkStatus(); }
  virtual absl::Status UseOnAnyStream(void* /*first_cuda_stream*/) { return absl::OkStatus(); }
  // False if a consumer's stream is capturing a graph. Call it again later, on the same thread.
  virtual bool Release() { return true; }

  // The number that the daemon knows the host memory by, or 0 if that is not shared.
  uint64_t region() const { return region_ == nullptr ? 0 : region_->number(); }

  int64_t capacity = 0;
  // Shared memory is not used again while the daemon may still write to it, or if a forked
  // child may have an array in it.
  bool daemon_may_write = false;
  std::optional<uint64_t> forks_when_handed_over;

 protected:
  std::unique_ptr<SharedRegion> region_;
};

// The buffer's host memory is `region`, unless that is null or does not suit the device.
using BufferMaker = std::function<absl::StatusOr<std::unique_ptr<BatchBuffer>>(
    int64_t bytes, std::unique_ptr<SharedRegion> region)>;

absl::StatusOr<std::unique_ptr<BatchBuffer>> NewHostBuffer(int64_t bytes,
                                                           std::unique_ptr<SharedRegion> region);

// Buffers of one size, which only a ragged stream raises. It grows while the user keeps batches,
// and shrinks again after, except by as many as a pass has needed again. Thread-safe. A buffer may
// outlive the pool.
class BatchBufferPool : public std::enable_shared_from_this<BatchBufferPool> {
 public:
  BatchBufferPool(BufferMaker maker, int64_t buffer_bytes, size_t most_spare,
                  std::shared_ptr<MemoryLink> link = nullptr)
      : maker_(std::move(maker)),
        link_(std::move(link)),
        buffer_bytes_(buffer_bytes),
        most_spare_(most_spare) {}

  // A prepared buffer, which comes back when the last reference goes.
  absl::StatusOr<std::shared_ptr<BatchBuffer>> Take(int64_t least_bytes = 0);

  // Makes buffers until so many are spare, since making one later would stall a GPU.
  absl::Status Reserve(size_t count);

  void StartPass();

  int64_t buffer_bytes() const { return buffer_bytes_; }
  const MemoryLink* link() const { return link_.get(); }

 private:
  absl::StatusOr<std::unique_ptr<BatchBuffer>> Make(int64_t bytes) const;
  void TakeBack(std::unique_ptr<BatchBuffer> buffer);

  const BufferMaker maker_;
  const std::shared_ptr<MemoryLink> link_;
  std::atomic<int64_t> buffer_bytes_;
  Mutex mutex_;
  size_t most_spare_ ABSL_GUARDED_BY(mutex_);
  size_t freed_in_pass_ ABSL_GUARDED_BY(mutex_) = 0;
  // Those whose Release has to be called again.
  std::multimap<std::thread::id, std::unique_ptr<BatchBuffer>> unreleased_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::unique_ptr<BatchBuffer>> spare_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace chunkfeed::client
