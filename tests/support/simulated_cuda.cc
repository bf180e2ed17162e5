#include "tests/support/simulated_cuda.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

namespace chunkfeed::test::cuda {
namespace {

constexpr int kInvalidValue = 1;
constexpr int kOutOfMemory = 2;
constexpr int kInvalidContext = 201;

struct Stream;

// For each stream, how many of its operations are known to come first.
using Known = std::map<Stream*, size_t>;

struct Stream {
  bool copies = false;  // made by the library
  Known known;
  std::deque<std::function<void()>> queue;
  size_t finished = 0;
};

struct Use {
  Stream* stream;
  size_t number;
  size_t begin;
  size_t end;
  bool writes;
};

// Its address cannot be read by the host, like a real GPU's.
struct DeviceMemory {
  std::string bytes;
  std::vector<Use> uses;
};

std::mutex mutex;
thread_local int context_depth = 0;
thread_local int capture_mode = 0;
Fence removed_fence = Fence::kNone;
int allocations_left = INT_MAX;
bool fail_consumer_wait = false;
bool refuse_registration = false;
std::atomic<int> wait_ms = 0;
int live_objects = 0;
int copies_queued = 0;
std::vector<std::string> faults;
std::list<Stream> streams(1);  // the first is the default stream
std::map<uintptr_t, DeviceMemory> device_memory;
std::map<uintptr_t, size_t> host_memory;

Stream& StreamOf(void* handle) {
  if (reinterpret_cast<uintptr_t>(handle) == 2) {  // cudaStreamPerThread
    thread_local Stream& own = streams.emplace_back();
    return own;
  }
  return handle == nullptr ? streams.front() : *static_cast<Stream*>(handle);
}

void RunUpTo(const Known& known) {
  for (const auto& [stream, count] : known) {
    while (stream->finished < count) {
      const std::function<void()> operation = std::move(stream->queue.front());
      stream->queue.pop_front();
      ++stream->finished;
      operation();
    }
  }
}

void RunEverything() {
  for (Stream& stream : streams) RunUpTo(stream.known);
}

void Enqueue(Stream& stream, std::function<void()> operation) {
  stream.queue.push_back(std::move(operation));
  ++stream.known[&stream];
}

// Notes a use by the stream's next operation, and returns where the bytes really are.
char* Touch(Stream& stream, uintptr_t address, size_t bytes, bool writes) {
  auto& [base, memory] = *std::prev(device_memory.upper_bound(address));
  const Use use = {&stream, stream.known[&stream] + 1, address - base, address - base + bytes,
                   writes};
  if (use.end > memory.bytes.size()) faults.emplace_back("device memory is overrun");
  for (const Use& earlier : memory.uses) {
    const bool ordered =
        std::max(stream.known[earlier.stream], earlier.stream->finished) >= earlier.number;
    if (!ordered && writes != earlier.writes && use.begin < earlier.end &&
        earlier.begin < use.end) {
      faults.emplace_back(writes ? "a copy may overwrite what a kernel reads"
                                 : "a kernel may read before its copy");
    }
  }
  memory.uses.push_back(use);
  return &memory.bytes[use.begin];
}

// A driver call that needs a current context.
template <typename Body>
int Call(Body body) {
  const std::lock_guard lock(mutex);
  if (context_depth > 0) return body();
  faults.emplace_back("a call was made without a current context");
  return kInvalidContext;
}

int Count(int change) {
  live_objects += change;
  return 0;
}

}  // namespace

void Reset(Fence removed) {
  const std::lock_guard lock(mutex);
  removed_fence = removed;
  allocations_left = INT_MAX;
  copies_queued = 0;
  refuse_registration = false;
  wait_ms = 0;
  faults.clear();
}

void SlowDown(int milliseconds) { wait_ms = milliseconds; }

void RefuseRegistration() {
  const std::lock_guard lock(mutex);
  refuse_registration = true;
}

void LimitAllocations(int count) {
  const std::lock_guard lock(mutex);
  allocations_left = count;
}

void FailNextConsumerWait() {
  const std::lock_guard lock(mutex);
  fail_consumer_wait = true;
}

void* NewStream() {
  const std::lock_guard lock(mutex);
  return &streams.emplace_back();
}

void LaunchKernel(void* stream, const void* memory, size_t bytes,
                  std::function<void(std::string)> saw) {
  const std::lock_guard lock(mutex);
  const char* data = Touch(StreamOf(stream), reinterpret_cast<uintptr_t>(memory), bytes, false);
  Enqueue(StreamOf(stream), [=, saw = std::move(saw)] { saw(std::string(data, bytes)); });
}

void RunAll() {
  const std::lock_guard lock(mutex);
  RunEverything();
}

std::vector<std::string> Faults() {
  const std::lock_guard lock(mutex);
  return faults;
}

int LiveObjects() {
  const std::lock_guard lock(mutex);
  return live_objects;
}

int CopiesQueued() {
  const std::lock_guard lock(mutex);
  return copies_queued;
}

// NOLINTBEGIN(readability-identifier-naming): the driver's own names.
extern "C" {

int cuInit(unsigned /*flags*/) { return 0; }

int cuGetErrorName(int result, const char** name) {
  *name = result == kOutOfMemory ? "CUDA_ERROR_OUT_OF_MEMORY" : nullptr;
  return 0;
}

int cuDeviceGetCount(int* count) {
  *count = 1;
  return 0;
}

int cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return ordinal == 0 ? 0 : kInvalidValue;
}

int cuCtxGetDevice(int* device) {
  return context_depth > 0 ? cuDeviceGet(device, 0) : kInvalidContext;
}

int cuDevicePrimaryCtxRetain(void** context, int /*device*/) {
  const std::lock_guard lock(mutex);
  *context = &streams;
  return Count(1);
}

int cuDevicePrimaryCtxRelease_v2(int /*device*/) {
  const std::lock_guard lock(mutex);
  return Count(-1);
}

int cuCtxPushCurrent_v2(void* context) {
  if (context != &streams) return kInvalidContext;
  ++context_depth;
  return 0;
}

int cuCtxPopCurrent_v2(void** /*context*/) {
  return Call([] { return --context_depth, 0; });
}

int cuThreadExchangeStreamCaptureMode(int* mode) { return std::swap(*mode, capture_mode), 0; }

int cuCtxSynchronize() {
  return Call([] { return RunEverything(), 0; });
}

int cuStreamCreate(void** stream, unsigned flags) {
  return Call([&] {
    if (flags != 1) faults.emplace_back("a stream would take turns with the default stream");
    *stream = &streams.emplace_back(Stream{.copies = true});
    return Count(1);
  });
}

int cuStreamDestroy_v2(void* /*stream*/) {
  return Call([] { return Count(-1); });
}

// As in CUDA, a wait covers what the event held when the call was made.
int cuStreamWaitEvent(void* handle, void* event, unsigned /*flags*/) {
  return Call([&] {
    Stream& stream = StreamOf(handle);
    if (!stream.copies && std::exchange(fail_consumer_wait, false)) return kInvalidValue;
    if (removed_fence == (stream.copies ? Fence::kCopyWaits : Fence::kConsumerWaits)) return 0;
    const Known& known = *static_cast<Known*>(event);
    Enqueue(stream, [known] { RunUpTo(known); });
    for (const auto& [other, count] : known)
      stream.known[other] = std::max(stream.known[other], count);
    return 0;
  });
}

int cuEventCreate(void** event, unsigned /*flags*/) {
  return Call([&] { return *event = new Known(), Count(1); });
}

int cuEventDestroy_v2(void* event) {
  return Call([&] { return delete static_cast<Known*>(event), Count(-1); });
}

int cuEventRecord(void* event, void* handle) {
  return Call([&] {
    const Stream& stream = StreamOf(handle);
    if (stream.copies || removed_fence != Fence::kConsumerRecords)
      *static_cast<Known*>(event) = stream.known;
    return 0;
  });
}

int cuCtxRecordEvent(void* /*context*/, void* event) {
  return Call([&] {
    if (removed_fence == Fence::kConsumerRecords) return 0;
    for (Stream& stream : streams) (*static_cast<Known*>(event))[&stream] = stream.known[&stream];
    return 0;
  });
}

int cuEventSynchronize(void* event) {
  std::this_thread::sleep_for(std::chrono::milliseconds(wait_ms));
  return Call([&] {
    if (capture_mode != 2) faults.emplace_back("a wait would spoil another thread's capture");
    if (removed_fence != Fence::kHostWaits) RunUpTo(*static_cast<Known*>(event));
    return 0;
  });
}

int cuMemHostAlloc(void** memory, size_t bytes, unsigned /*flags*/) {
  return Call([&] {
    if (allocations_left-- <= 0) return kOutOfMemory;
    *memory = new char[bytes];
    host_memory[reinterpret_cast<uintptr_t>(*memory)] = bytes;
    return Count(1);
  });
}

int cuMemFreeHost(void* memory) {
  return Call([&] {
    RunEverything();
    host_memory.erase(reinterpret_cast<uintptr_t>(memory));
    delete[] static_cast<char*>(memory);
    return Count(-1);
  });
}

int cuMemHostRegister_v2(void* memory, size_t bytes, unsigned /*flags*/) {
  return Call([&] {
    if (refuse_registration) return kInvalidValue;
    host_memory[reinterpret_cast<uintptr_t>(memory)] = bytes;
    return Count(1);
  });
}

int cuMemHostUnregister(void* memory) {
  return Call([&] { return host_memory.erase(reinterpret_cast<uintptr_t>(memory)), Count(-1); });
}

int cuMemAlloc_v2(uint64_t* memory, size_t bytes) {
  return Call([&] {
    if (allocations_left-- <= 0) return kOutOfMemory;
    *memory = reinterpret_cast<uintptr_t>(
        mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    device_memory[*memory].bytes.assign(bytes, '?');
    return Count(1);
  });
}

int cuMemFree_v2(uint64_t memory) {
  return Call([&] {
    RunEverything();
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    munmap(reinterpret_cast<void*>(memory), device_memory.at(memory).bytes.size());
    device_memory.erase(memory);
    return Count(-1);
  });
}

int cuMemcpyHtoDAsync_v2(uint64_t to, const void* from, size_t bytes, void* handle) {
  return Call([&] {
    const auto address = reinterpret_cast<uintptr_t>(from);
    auto host = host_memory.upper_bound(address);
    if (host == host_memory.begin() || (--host, address + bytes > host->first + host->second)) {
      faults.emplace_back("a copy is not from page-locked memory");
      return kInvalidValue;
    }
    if (!StreamOf(handle).copies) faults.emplace_back("a copy is on the consumer's stream");
    ++copies_queued;
    char* target = Touch(StreamOf(handle), to, bytes, true);
    const std::string_view source(static_cast<const char*>(from), bytes);
    Enqueue(StreamOf(handle), [=, queued = std::string(source)] {
      if (source != queued) faults.emplace_back("host memory was written before its copy ran");
      std::ranges::copy(source, target);
    });
    return 0;
  });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

// The controls, for ctypes.
extern "C" {
void* SimulatedStream() { return NewStream(); }
void SimulatedKernel(void* stream, const void* memory, size_t bytes, char* saw) {
  LaunchKernel(stream, memory, bytes,
               [saw](const std::string& seen) { seen.copy(saw, seen.size()); });
}
size_t SimulatedFaults() { return RunAll(), Faults().size(); }
}

}  // namespace chunkfeed::test::cuda
