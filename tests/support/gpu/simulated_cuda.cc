// The driver's calls, defined against NVIDIA's own cuda.h. With CHUNKFEED_OLD_DRIVER it is one for
// CUDA 12.4.

#include "tests/support/gpu/simulated_cuda.h"

#include <cuda.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <list>
#include <optional>
#include <thread>
#include <utility>

#include "tests/support/gpu/device_model.h"
#include "tests/support/gpu/ptx_machine.h"

using chunkfeed::test::cuda::Known;
using chunkfeed::test::cuda::PtxKernel;

// NOLINTBEGIN(readability-identifier-naming): cuda.h leaves these to the driver.
struct CUctx_st {
  int gpu;
};
struct CUevent_st {
  int gpu;
  Known known;
};
struct CUfunc_st {
  PtxKernel kernel;
};
struct CUmod_st {
  std::string text;
  std::list<CUfunc_st> functions;
};
// NOLINTEND(readability-identifier-naming)

namespace chunkfeed::test::cuda {
namespace {

std::array<CUctx_st, 2> primary_contexts = {{{0}, {1}}};
std::optional<int> visible_gpus;  // from cuInit on
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
Fence removed_fence = Fence::kNone;
size_t largest_allocation = SIZE_MAX;
bool fail_consumer_wait = false;
bool refuse_registration = false;
std::atomic<int> wait_ms = 0;
int live_objects = 0;
Counts counts;
std::map<uintptr_t, size_t> page_locked;

CUresult Refuse(const char* fault, CUresult result = CUDA_ERROR_INVALID_VALUE) {
  faults.emplace_back(fault);
  return result;
}

// A driver call that needs a current context.
template <typename Body>
CUresult Call(Body body) {
  const std::lock_guard lock(mutex);
  if (Contexts().empty())
    return Refuse("a call was made without a current context", CUDA_ERROR_INVALID_CONTEXT);
  return body();
}

// One that no thread may make while another is capturing, unless it has said so.
template <typename Body>
CUresult UnsafeCall(Body body) {
  return Call([&] {
    if (capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED)
      faults.emplace_back("a call would spoil another thread's capture");
    return body();
  });
}

// One that queues work. Only the library's own stream may get that.
template <typename Body>
CUresult QueuingCall(CUstream handle, Body body) {
  return Call([&] {
    Stream& stream = StreamOf(handle);
    if (stream.kind != Stream::Kind::kOfLibrary) return Refuse("work is on a consumer's stream");
    return stream.gpu == Contexts().back() ? body(stream) : Refuse("a stream is of another GPU");
  });
}

// One that waits for the whole context, or follows it.
template <typename Body>
CUresult ContextCall(Body body) {
  return Call([&] {
    if (IsCapturing(Contexts().back()))
      return Refuse("a fence on the context spoils a capture",
                    CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    body(KnownAfterAll(Contexts().back()));
    return CUDA_SUCCESS;
  });
}

CUresult Count(int change) {
  live_objects += change;
  return CUDA_SUCCESS;
}

CUresult CountMemory(int change) {
  ++(change > 0 ? counts.allocations : counts.frees);
  return Count(change);
}

Stream& FencedStream(CUstream handle) {
  Stream& stream = StreamOf(handle);
  counts.legacy_stream_uses += stream.kind == Stream::Kind::kLegacy ? 1 : 0;
  return stream;
}

bool IsPageLocked(const void* memory, size_t bytes) {
  const auto address = reinterpret_cast<uintptr_t>(memory);
  auto found = page_locked.upper_bound(address);
  return found != page_locked.begin() && (--found, address + bytes <= found->first + found->second);
}

CUresult CopyRows(CUdeviceptr to, size_t to_pitch, const void* from, size_t from_pitch,
                  size_t bytes, size_t rows, CUstream handle) {
  return QueuingCall(handle, [&](Stream& stream) {
    if (!IsPageLocked(from, (rows - 1) * from_pitch + bytes))
      return Refuse("a copy is not from page-locked memory");
    ++counts.copies;
    for (size_t row = 0; row < rows; ++row) {
      const std::string_view source(static_cast<const char*>(from) + row * from_pitch, bytes);
      Enqueue(stream, [=, queued = std::string(source)] {
        if (!IsPageLocked(source.data(), bytes))
          return void(Refuse("host memory was freed before its copy ran"));
        if (source != queued) faults.emplace_back("host memory was written before its copy ran");
        std::ranges::copy(source, Access(to + row * to_pitch, bytes, /*writes=*/true));
      });
    }
    return CUDA_SUCCESS;
  });
}

}  // namespace

void Reset(Fence removed) {
  const std::lock_guard lock(mutex);
  removed_fence = removed;
  largest_allocation = SIZE_MAX;
  counts = {};
  refuse_registration = false;
  wait_ms = 0;
  faults.clear();
}

void SlowDown(int milliseconds) { wait_ms = milliseconds; }

void RefuseRegistration() {
  const std::lock_guard lock(mutex);
  refuse_registration = true;
}

void LimitAllocations(size_t bytes) {
  const std::lock_guard lock(mutex);
  largest_allocation = bytes;
}

void FailNextConsumerWait() {
  const std::lock_guard lock(mutex);
  fail_consumer_wait = true;
}

void SetDevice(int gpu) { Contexts().assign(gpu < 0 ? 0 : 1, gpu); }

void* NewStream(int gpu, bool blocking) {
  const std::lock_guard lock(mutex);
  return &AddStream(gpu, blocking ? Stream::Kind::kBlocking : Stream::Kind::kNonBlocking);
}

void BeginCapture(void* stream) {
  const std::lock_guard lock(mutex);
  StreamOf(stream).capturing = true;
}

void EndCapture(void* stream) {
  const std::lock_guard lock(mutex);
  StreamOf(stream).capturing = false;
}

void LaunchKernel(void* stream, const void* memory, size_t bytes,
                  std::function<void(std::string)> saw) {
  const std::lock_guard lock(mutex);
  Enqueue(StreamOf(stream), [=, saw = std::move(saw)] {
    saw(std::string(Access(reinterpret_cast<uint64_t>(memory), bytes, /*writes=*/false), bytes));
  });
}

void RunAll() {
  const std::lock_guard lock(mutex);
  for (const CUctx_st& context : primary_contexts) RunUpTo(KnownAfterAll(context.gpu));
}

std::vector<std::string> Faults() {
  const std::lock_guard lock(mutex);
  return faults;
}

Counts CountsSoFar() {
  const std::lock_guard lock(mutex);
  return counts;
}

int LiveObjects() {
  const std::lock_guard lock(mutex);
  return live_objects;
}

}  // namespace chunkfeed::test::cuda

using namespace chunkfeed::test::cuda;  // NOLINT(google-build-using-namespace)

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
CUresult cuInit(unsigned /*flags*/) {
  const std::lock_guard lock(mutex);
  if (const char* named = std::getenv("CUDA_VISIBLE_DEVICES"); !visible_gpus)
    visible_gpus = named == nullptr ? 2 : std::min<int>((std::strlen(named) + 1) / 2, 2);
  return *visible_gpus > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int* version) {
#ifdef CHUNKFEED_OLD_DRIVER
  *version = 12040;
#else
  *version = CUDA_VERSION;
#endif
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult result, const char** name) {
  *name = result == CUDA_ERROR_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY"
          : result == CUDA_ERROR_NO_DEVICE   ? "CUDA_ERROR_NO_DEVICE"
                                             : nullptr;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  const std::lock_guard lock(mutex);
  *count = visible_gpus.value_or(0);
  return visible_gpus ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  const std::lock_guard lock(mutex);
  *device = ordinal;
  return ordinal < visible_gpus.value_or(0) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return Contexts().empty() ? CUDA_ERROR_INVALID_CONTEXT : cuDeviceGet(device, Contexts().back());
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  const std::lock_guard lock(mutex);
  *context = &primary_contexts.at(device);
  return Count(1);
}

CUresult cuDevicePrimaryCtxRelease(CUdevice /*device*/) {
  const std::lock_guard lock(mutex);
  return Count(-1);
}

CUresult cuCtxPushCurrent(CUcontext context) {
  Contexts().push_back(context->gpu);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* /*context*/) {
  return Call([] { return Contexts().pop_back(), CUDA_SUCCESS; });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
  return ContextCall([](const Known& all) {
    ++counts.waits_for_context;
    RunUpTo(all);
  });
}

#ifndef CHUNKFEED_OLD_DRIVER
CUresult cuCtxRecordEvent(CUcontext /*context*/, CUevent event) {
  return ContextCall([&](const Known& all) {
    if (removed_fence != Fence::kConsumerRecords) event->known = all;
  });
}
#endif

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return Call([&] {
    if (flags != CU_STREAM_NON_BLOCKING)
      return Refuse("a stream would take turns with the default stream");
    *stream = reinterpret_cast<CUstream>(&AddStream(Contexts().back(), Stream::Kind::kOfLibrary));
    return Count(1);
  });
}

CUresult cuStreamDestroy(CUstream stream) {
  return Call([&] { return StreamOf(stream).destroyed = true, Count(-1); });
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus* status) {
  return Call([&] {
    const Stream& stream = StreamOf(handle);
    if (stream.kind == Stream::Kind::kLegacy && IsCapturing(stream.gpu, /*only_blocking=*/true))
      return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    *status = stream.capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamSynchronize(CUstream handle) {
  return UnsafeCall([&] {
    return QueuingCall(handle, [](Stream& stream) { return RunUpTo(stream.known), CUDA_SUCCESS; });
  });
}

// As in CUDA, a wait covers what the event held when the call was made.
CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned /*flags*/) {
  return Call([&] {
    Stream& stream = FencedStream(handle);
    const bool copies = stream.kind == Stream::Kind::kOfLibrary;
    if (stream.capturing)
      return Refuse("a wait spoils its stream's capture", CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
    if (!copies && std::exchange(fail_consumer_wait, false)) return CUDA_ERROR_INVALID_VALUE;
    if (removed_fence != (copies ? Fence::kCopyWaits : Fence::kConsumerWaits))
      MakeWait(stream, event->known);
    return CUDA_SUCCESS;
  });
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  return Call([&] { return *event = new CUevent_st{Contexts().back()}, Count(1); });
}

CUresult cuEventDestroy(CUevent event) {
  return Call([&] { return delete event, Count(-1); });
}

CUresult cuEventRecord(CUevent event, CUstream handle) {
  return Call([&] {
    Stream& stream = FencedStream(handle);
    if (stream.gpu != event->gpu)
      return Refuse("an event is of another GPU", CUDA_ERROR_INVALID_HANDLE);
    if (stream.capturing) return Refuse("an event has become part of a graph", CUDA_SUCCESS);
    if (stream.kind == Stream::Kind::kOfLibrary || removed_fence != Fence::kConsumerRecords)
      event->known = KnownAfter(stream);
    return CUDA_SUCCESS;
  });
}

CUresult cuEventSynchronize(CUevent event) {
  std::this_thread::sleep_for(std::chrono::milliseconds(wait_ms));
  return UnsafeCall([&] {
    if (removed_fence != Fence::kHostWaits) RunUpTo(event->known);
    return CUDA_SUCCESS;
  });
}

CUresult cuMemHostAlloc(void** memory, size_t bytes, unsigned /*flags*/) {
  return UnsafeCall([&] {
    *memory = new char[bytes];
    page_locked[reinterpret_cast<uintptr_t>(*memory)] = bytes;
    return CountMemory(1);
  });
}

CUresult cuMemFreeHost(void* memory) {
  return UnsafeCall([&] {
    page_locked.erase(reinterpret_cast<uintptr_t>(memory));
    delete[] static_cast<char*>(memory);
    return CountMemory(-1);
  });
}

CUresult cuMemHostRegister(void* memory, size_t bytes, unsigned /*flags*/) {
  return UnsafeCall([&] {
    if (refuse_registration) return CUDA_ERROR_INVALID_VALUE;
    page_locked[reinterpret_cast<uintptr_t>(memory)] = bytes;
    return CountMemory(1);
  });
}

CUresult cuMemHostUnregister(void* memory) {
  return UnsafeCall(
      [&] { return page_locked.erase(reinterpret_cast<uintptr_t>(memory)), CountMemory(-1); });
}

CUresult cuMemAlloc(CUdeviceptr* memory, size_t bytes) {
  return UnsafeCall([&] {
    if (bytes > largest_allocation) return CUDA_ERROR_OUT_OF_MEMORY;
    *memory = Allocate(Contexts().back(), bytes);
    return CountMemory(1);
  });
}

// cuda.h does not promise that it waits for work on the memory.
CUresult cuMemFree(CUdeviceptr memory) {
  return UnsafeCall([&] { return Free(memory), CountMemory(-1); });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return CopyRows(to, 0, from, 0, bytes, 1, stream);
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D* copy, CUstream stream) {
  if (copy->srcMemoryType != CU_MEMORYTYPE_HOST || copy->dstMemoryType != CU_MEMORYTYPE_DEVICE ||
      copy->srcXInBytes + copy->srcY + copy->dstXInBytes + copy->dstY != 0 ||
      std::min(copy->srcPitch, copy->dstPitch) < copy->WidthInBytes)
    return Call([] { return Refuse("a copy of rows is malformed"); });
  return CopyRows(copy->dstDevice, copy->dstPitch, copy->srcHost, copy->srcPitch,
                  copy->WidthInBytes, copy->Height, stream);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream handle) {
  return QueuingCall(handle, [&](Stream& stream) {
    Enqueue(stream, [=] {
      if (!IsPageLocked(to, bytes)) return void(Refuse("a copy is not to page-locked memory"));
      std::memcpy(to, Access(from, bytes, /*writes=*/false), bytes);
    });
    return CUDA_SUCCESS;
  });
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return UnsafeCall(
      [&] { return *module = new CUmod_st{static_cast<const char*>(image)}, Count(1); });
}

CUresult cuModuleUnload(CUmodule module) {
  return UnsafeCall([&] { return delete module, Count(-1); });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return Call([&] {
    *function = &module->functions.emplace_back(CUfunc_st{PtxKernel(module->text, name)});
    return CUDA_SUCCESS;
  });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z,
                        unsigned /*shared_bytes*/, CUstream handle, void** parameters,
                        void** /*extra*/) {
  return QueuingCall(handle, [&](Stream& stream) {
    if (grid_x < 1 || grid_y < 1 || grid_y > 65535 || block_x < 1 || block_x > 1024 ||
        grid_z * block_y * block_z != 1)
      return Refuse("a launch has a wrong shape");
    Enqueue(stream, [=, parameter = *static_cast<uint64_t*>(parameters[0])] {
      function->kernel.Run(parameter, grid_x, grid_y, block_x);
    });
    return CUDA_SUCCESS;
  });
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
