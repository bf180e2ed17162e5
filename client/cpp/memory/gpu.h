// One GPU, as a loader uses it. The decoders' module shares these, so all but OpenGpu is inline.

#pragma once

#include <memory>
#include <optional>
#include <string>

#include "client/cpp/memory/cuda_driver.h"

namespace chunkfeed::client {

// A device's primary context, which the CUDA runtime uses too, and the stream for copies.
// Immutable once it is open.
struct Gpu {
  // Makes the context current on this thread, and then restores the user's. Meanwhile the thread
  // may allocate and wait, although another is capturing a CUDA graph.
  class Scope {
   public:
    explicit Scope(const Gpu& gpu)
        : cuda_(gpu.cuda), pushed_(cuda_.context_push(gpu.context) == 0) {
      cuda_.exchange_capture_mode(&capture_mode_);
    }
    ~Scope() {
      cuda_.exchange_capture_mode(&capture_mode_);
      void* popped = nullptr;
      if (pushed_) cuda_.context_pop(&popped);
    }

   private:
    const CudaDriver& cuda_;
    const bool pushed_;
    int capture_mode_ = CudaDriver::kCaptureRelaxed;
  };

  explicit Gpu(const CudaDriver& driver) : cuda(driver) {}
  ~Gpu() {
    if (stream != nullptr) {
      const Scope scope(*this);
      cuda.stream_destroy(stream);
    }
    if (context != nullptr) cuda.context_release(device);
  }

  // Whether an event on that stream would become part of a CUDA graph, or spoil its capture, as one
  // on the legacy default stream does while a blocking stream captures. It needs a Scope.
  bool IsCapturing(void* users_stream) const {
    constexpr int kCaptureImplicit = 906;
    int status = 0;
    return cuda.stream_is_capturing(users_stream, &status) == kCaptureImplicit || status != 0;
  }

  const CudaDriver& cuda;
  int device = 0;
  void* context = nullptr;
  void* stream = nullptr;
};

// A point in a stream's work. Until it is recorded, waits for it end at once. Calls need a Scope,
// but destroying it does not.
class GpuEvent {
 public:
  explicit GpuEvent(std::shared_ptr<const Gpu> gpu) : gpu_(std::move(gpu)) {}
  GpuEvent(const GpuEvent&) = delete;
  ~GpuEvent() {
    if (event_ == nullptr) return;
    const Gpu::Scope scope(*gpu_);
    gpu_->cuda.event_destroy(event_);
  }

  absl::Status Record(void* stream) {
    CF_RETURN_IF_ERROR(Create());
    return gpu_->cuda.Check(gpu_->cuda.event_record(event_, stream), "record a CUDA event");
  }

  // After the work of all streams. It spoils any capture of a graph.
  absl::Status RecordContext() {
    if (gpu_->cuda.context_record == nullptr) return Unsupported("the driver is too old");
    CF_RETURN_IF_ERROR(Create());
    return gpu_->cuda.Check(gpu_->cuda.context_record(gpu_->context, event_),
                            "record a CUDA event");
  }

  absl::Status MakeWait(void* stream) const {
    return gpu_->cuda.Check(event_ == nullptr ? 0 : gpu_->cuda.stream_wait(stream, event_, 0),
                            "make a CUDA stream wait");
  }

  absl::Status WaitOnHost() const {
    return gpu_->cuda.Check(event_ == nullptr ? 0 : gpu_->cuda.event_synchronize(event_),
                            "wait for the GPU");
  }

 private:
  absl::Status Create() {
    constexpr unsigned kFlags = CudaDriver::kEventBlockingSync | CudaDriver::kEventDisableTiming;
    return gpu_->cuda.Check(event_ != nullptr ? 0 : gpu_->cuda.event_create(&event_, kFlags),
                            "make a CUDA event");
  }

  const std::shared_ptr<const Gpu> gpu_;
  void* event_ = nullptr;
};

// For "cpu", "cuda" or "cuda:N". It asks only that a driver is installed, since which GPUs are
// visible, and which is current, may change yet.
absl::Status CheckDevice(const std::string& device);

// Null for "cpu". "cuda" is the calling thread's current device, else the first.
absl::StatusOr<std::shared_ptr<const Gpu>> OpenGpu(const std::string& device);

}  // namespace chunkfeed::client
