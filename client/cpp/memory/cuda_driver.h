// The few calls of the CUDA driver that copying and decoding take. They are looked up at run time,
// so building needs no toolkit and running needs no driver.

#pragma once

#include <cstddef>
#include <cstdint>

#include "common/status.h"

namespace chunkfeed::client {

// Handles are opaque pointers, and every call returns a CUresult.
struct CudaDriver {
  static constexpr int kOutOfMemory = 2;
  static constexpr uintptr_t kStreamPerThread = 2;
  static constexpr int kCaptureRelaxed = 2;
  static constexpr unsigned kStreamNonBlocking = 1;
  static constexpr unsigned kEventBlockingSync = 1;
  static constexpr unsigned kEventDisableTiming = 2;

  // CUDA_MEMCPY2D
  struct Copy2d {
    static constexpr int kHost = 1;
    static constexpr int kDevice = 2;
    struct Side {
      size_t x_bytes = 0;
      size_t y = 0;
      int memory_type = 0;
      const void* host = nullptr;
      uint64_t device = 0;
      void* array = nullptr;
      size_t pitch = 0;
    };
    Side from;
    Side to;
    size_t width_bytes;
    size_t height;
  };

  // Loads the driver, once. It does not call `init`, which fixes the GPUs that the process sees.
  static absl::StatusOr<const CudaDriver*> Get();

  // `action` completes "cannot ...". Want of memory is kResourceExhausted.
  absl::Status Check(int result, const char* action) const {
    if (result == 0) return absl::OkStatus();
    const char* name = nullptr;
    error_name(result, &name);
    const std::string message = fmt::format("cannot {}: {} ({})", action,
                                            name == nullptr ? "unknown CUDA error" : name, result);
    return result == kOutOfMemory ? TooLarge("{}", message) : Unusable("{}", message);
  }

  int (*init)(unsigned flags);
  int (*version)(int* version);
  int (*error_name)(int result, const char** name);
  int (*device_count)(int* count);
  int (*device_get)(int* device, int ordinal);
  int (*context_device)(int* device);
  int (*context_retain)(void** context, int device);
  int (*context_release)(int device);
  int (*context_push)(void* context);
  int (*context_pop)(void** context);
  int (*context_synchronize)();
  int (*context_record)(void* context, void* event);  // null before CUDA 12.5
  int (*exchange_capture_mode)(int* mode);
  int (*stream_create)(void** stream, unsigned flags);
  int (*stream_destroy)(void* stream);
  int (*stream_wait)(void* stream, void* event, unsigned flags);
  int (*stream_synchronize)(void* stream);
  int (*stream_is_capturing)(void* stream, int* status);
  int (*event_create)(void** event, unsigned flags);
  int (*event_destroy)(void* event);
  int (*event_record)(void* event, void* stream);
  int (*event_synchronize)(void* event);
  int (*host_allocate)(void** memory, size_t bytes, unsigned flags);
  int (*host_free)(void* memory);
  int (*host_register)(void* memory, size_t bytes, unsigned flags);
  int (*host_unregister)(void* memory);
  int (*device_allocate)(uint64_t* memory, size_t bytes);
  int (*device_free)(uint64_t memory);
  int (*copy_to_device)(uint64_t to, const void* from, size_t bytes, void* stream);
  int (*copy_to_host)(void* to, uint64_t from, size_t bytes, void* stream);
  int (*copy_2d)(const Copy2d* copy, void* stream);
  int (*module_load)(void** module, const void* image);
  int (*module_unload)(void* module);
  int (*module_function)(void** function, void* module, const char* name);
  int (*launch)(void* function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                unsigned block_y, unsigned block_z, unsigned shared_bytes, void* stream,
                void** parameters, void** extra);
};

}  // namespace chunkfeed::client
