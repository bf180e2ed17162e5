// GPU memory that a framework's own allocator provides, so that batches are copied straight into
// its tensors.

#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "client/cpp/memory/gpu.h"
#include "client/cpp/memory/layout.h"

namespace chunkfeed::client {

// One batch's.
struct Allocation {
  std::vector<uint64_t> arrays;  // their addresses
  void* stream = nullptr;        // work that is queued there may still be using the memory
  // Keeps the memory. Any thread may let go of it, once no copy can write there, or a consumer's
  // stream waits for the copies.
  std::shared_ptr<void> owner;
};

// It is called on the consumer's thread, a few batches ahead, and may throw.
using GpuAllocator = std::function<Allocation(int gpu, const Layout& layout, int64_t rows)>;

struct FrameworkMemory {
  // Call it on the thread that has made the allocation, before that queues more work.
  static absl::StatusOr<std::unique_ptr<FrameworkMemory>> Of(
      Allocation allocation, const std::shared_ptr<const Gpu>& gpu) {
    const Gpu::Scope scope(*gpu);
    if (gpu->IsCapturing(allocation.stream))
      return Unusable("a batch cannot be fetched while the current stream captures a CUDA graph");
    auto memory = std::make_unique<FrameworkMemory>(std::move(allocation), gpu);
    CF_RETURN_IF_ERROR(memory->free.Record(memory->allocation.stream));
    return memory;
  }

  FrameworkMemory(Allocation given, std::shared_ptr<const Gpu> gpu)
      : allocation(std::move(given)), free(std::move(gpu)) {}

  const Allocation allocation;
  GpuEvent free;  // after its earlier uses
};

}  // namespace chunkfeed::client
