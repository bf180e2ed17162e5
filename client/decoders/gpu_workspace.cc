#include "client/decoders/gpu_workspace.h"

#include <algorithm>

#include "client/decoders/gpu_kernels.h"

namespace chunkfeed::client {
namespace {

// Launches differ in their stored sizes, and each allocation stalls the GPU.
int64_t WithSlack(int64_t bytes) { return bytes + bytes / 4; }

}  // namespace

GpuWorkspace::~GpuWorkspace() {
  const Gpu::Scope scope(*gpu);
  FreeGpuMemory();
  for (const MutableBytes memory : spare_) gpu->cuda.host_free(memory.data());
  if (kernels_ != nullptr) gpu->cuda.module_unload(kernels_);
}

absl::Status GpuWorkspace::LoadKernels() {
  const CudaDriver& cuda = gpu->cuda;
  int result = cuda.module_load(&kernels_, kKernelsPtx);
  if (result == 0) result = cuda.module_function(&copy_bytes, kernels_, "copy_bytes");
  if (result == 0) result = cuda.module_function(&adler_sums, kernels_, "adler_sums");
  return cuda.Check(result, "load the kernels for decoding");
}

absl::StatusOr<MutableBytes> GpuWorkspace::TakeHostMemory(int64_t bytes) {
  {
    const MutexLock lock(host_mutex_);
    // All pieces grow to one size, so that any will do for any launch.
    if (bytes > most_host_bytes_) most_host_bytes_ = WithSlack(bytes);
    const MutableBytes spare = spare_.empty() ? MutableBytes() : spare_.back();
    if (!spare_.empty()) spare_.pop_back();
    if (std::ssize(spare) >= bytes) return spare;
    if (!spare.empty()) gpu->cuda.host_free(spare.data());
    bytes = most_host_bytes_;
  }
  void* memory = nullptr;
  CF_RETURN_IF_ERROR(
      gpu->cuda.Check(gpu->cuda.host_allocate(&memory, bytes, 0), "allocate page-locked memory"));
  return MutableBytes(static_cast<std::byte*>(memory), bytes);
}

void GpuWorkspace::GiveBack(MutableBytes memory) {
  const MutexLock lock(host_mutex_);
  spare_.push_back(memory);
}

void GpuWorkspace::FreeGpuMemory() {
  if (gpu_memory_ == 0) return;
  gpu->cuda.stream_synchronize(gpu->stream);
  gpu->cuda.device_free(std::exchange(gpu_memory_, 0));
  gpu_bytes_ = 0;
}

absl::Status GpuWorkspace::WithGpuMemory(int64_t bytes,
                                         absl::FunctionRef<absl::Status(uint64_t)> enqueue) {
  const MutexLock lock(gpu_mutex_);
  if (bytes > gpu_bytes_) {
    FreeGpuMemory();
    uint64_t memory = 0;
    CF_RETURN_IF_ERROR(gpu->cuda.Check(gpu->cuda.device_allocate(&memory, WithSlack(bytes)),
                                       "allocate GPU memory"));
    gpu_memory_ = memory;
    gpu_bytes_ = WithSlack(bytes);
  }
  return enqueue(gpu_memory_);
}

}  // namespace chunkfeed::client
