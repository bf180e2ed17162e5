#pragma once

#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "client/cpp/memory/gpu.h"
#include "client/decoders/nvcomp_library.h"
#include "common/bytes.h"
#include "common/mutex.h"

namespace chunkfeed::client {

// What a loader's launches share: the kernels, spare page-locked memory, and one piece of GPU
// memory, which they can all use since they run on one stream. Both kinds of memory only grow, so a
// steady loop allocates none. Thread-safe. Calls need a Scope.
class GpuWorkspace {
 public:
  GpuWorkspace(std::shared_ptr<const Gpu> its_gpu, const NvcompLibrary& library)
      : gpu(std::move(its_gpu)), nvcomp(library) {}
  ~GpuWorkspace();

  absl::Status LoadKernels();

  // It may be larger than asked for.
  absl::StatusOr<MutableBytes> TakeHostMemory(int64_t bytes);
  void GiveBack(MutableBytes memory);

  // Calls `enqueue` with the address of at least so many bytes, while no other launch can queue
  // work.
  absl::Status WithGpuMemory(int64_t bytes, absl::FunctionRef<absl::Status(uint64_t)> enqueue);

  const std::shared_ptr<const Gpu> gpu;
  const NvcompLibrary& nvcomp;
  void* copy_bytes = nullptr;
  void* adler_sums = nullptr;

 private:
  void FreeGpuMemory() ABSL_EXCLUSIVE_LOCKS_REQUIRED(gpu_mutex_);

  void* kernels_ = nullptr;

  Mutex host_mutex_;
  std::vector<MutableBytes> spare_ ABSL_GUARDED_BY(host_mutex_);
  int64_t most_host_bytes_ ABSL_GUARDED_BY(host_mutex_) = 0;

  Mutex gpu_mutex_;
  uint64_t gpu_memory_ ABSL_GUARDED_BY(gpu_mutex_) = 0;
  int64_t gpu_bytes_ ABSL_GUARDED_BY(gpu_mutex_) = 0;
};

}  // namespace chunkfeed::client
