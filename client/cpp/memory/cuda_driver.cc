#include "client/cpp/memory/cuda_driver.h"

#include <dlfcn.h>

namespace chunkfeed::client {
namespace {

absl::StatusOr<CudaDriver> Load() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return Unusable("no NVIDIA driver is installed ({})", dlerror());
  const char* missing = nullptr;
  const auto find = [&]<typename Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(dlsym(library, name));
    if (function == nullptr) missing = name;
  };
  CudaDriver driver = {};
  find(driver.init, "cuInit");
  find(driver.version, "cuDriverGetVersion");
  find(driver.error_name, "cuGetErrorName");
  find(driver.device_count, "cuDeviceGetCount");
  find(driver.device_get, "cuDeviceGet");
  find(driver.context_device, "cuCtxGetDevice");
  find(driver.context_retain, "cuDevicePrimaryCtxRetain");
  find(driver.context_release, "cuDevicePrimaryCtxRelease_v2");
  find(driver.context_push, "cuCtxPushCurrent_v2");
  find(driver.context_pop, "cuCtxPopCurrent_v2");
  find(driver.context_synchronize, "cuCtxSynchronize");
  find(driver.exchange_capture_mode, "cuThreadExchangeStreamCaptureMode");
  find(driver.stream_create, "cuStreamCreate");
  find(driver.stream_destroy, "cuStreamDestroy_v2");
  find(driver.stream_wait, "cuStreamWaitEvent");
  find(driver.stream_synchronize, "cuStreamSynchronize");
  find(driver.stream_is_capturing, "cuStreamIsCapturing");
  find(driver.event_create, "cuEventCreate");
  find(driver.event_destroy, "cuEventDestroy_v2");
  find(driver.event_record, "cuEventRecord");
  find(driver.event_synchronize, "cuEventSynchronize");
  find(driver.host_allocate, "cuMemHostAlloc");
  find(driver.host_free, "cuMemFreeHost");
  find(driver.host_register, "cuMemHostRegister_v2");
  find(driver.host_unregister, "cuMemHostUnregister");
  find(driver.device_allocate, "cuMemAlloc_v2");
  find(driver.device_free, "cuMemFree_v2");
  find(driver.copy_to_device, "cuMemcpyHtoDAsync_v2");
  find(driver.copy_to_host, "cuMemcpyDtoHAsync_v2");
  find(driver.copy_2d, "cuMemcpy2DAsync_v2");
  find(driver.module_load, "cuModuleLoadData");
  find(driver.module_unload, "cuModuleUnload");
  find(driver.module_function, "cuModuleGetFunction");
  find(driver.launch, "cuLaunchKernel");
  if (missing != nullptr)
    return Unusable("the NVIDIA driver lacks {}; it must support CUDA 11", missing);
  find(driver.context_record, "cuCtxRecordEvent");
  return driver;
}

}  // namespace

absl::StatusOr<const CudaDriver*> CudaDriver::Get() {
  // Never destroyed: a batch may outlive main.
  static const auto* const driver = new absl::StatusOr<CudaDriver>(Load());
  if (!driver->ok()) return driver->status();
  return &**driver;
}

}  // namespace chunkfeed::client
