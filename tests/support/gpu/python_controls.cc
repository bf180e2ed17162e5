// The controls for ctypes, with the little more that a stand-in for a framework needs.

#include <cstring>

#include "tests/support/gpu/device_model.h"
#include "tests/support/gpu/simulated_cuda.h"

namespace chunkfeed::test::cuda {

extern "C" {

void SimulatedReset(Fence removed) { Reset(removed); }
void SimulatedLimit(size_t bytes) { LimitAllocations(bytes); }
void SimulatedCounts(Counts* counts) { *counts = CountsSoFar(); }
int SimulatedLiveObjects() { return LiveObjects(); }
void* SimulatedStream(int gpu) { return NewStream(gpu); }
void SimulatedCapture(void* stream, bool on) { on ? BeginCapture(stream) : EndCapture(stream); }

void SimulatedDestroyStream(void* stream) {
  const std::lock_guard lock(mutex);
  StreamOf(stream).destroyed = true;
}

// `stream` waits for all that is queued on `other`. If it is null, the host does.
void SimulatedWait(void* stream, void* other) {
  const std::lock_guard lock(mutex);
  const Known known = KnownAfter(StreamOf(other));
  stream == nullptr ? RunUpTo(known) : MakeWait(StreamOf(stream), known);
}

uint64_t SimulatedAllocate(int gpu, size_t bytes) {
  const std::lock_guard lock(mutex);
  return Allocate(gpu, bytes);
}

// It copies the memory to `saw` or, if that is null, overwrites it.
void SimulatedKernel(void* stream, uint64_t memory, size_t bytes, char* saw) {
  const std::lock_guard lock(mutex);
  Enqueue(StreamOf(stream), [=] {
    char* data = Access(memory, bytes, /*writes=*/saw == nullptr);
    saw == nullptr ? std::memset(data, '!', bytes) : std::memcpy(saw, data, bytes);
  });
}

// Runs all that is queued. A line for each.
const char* SimulatedFaults() {
  static std::string lines;
  RunAll();
  lines.clear();
  for (const std::string& fault : Faults()) lines += fault + "\n";
  return lines.c_str();
}

}  // extern "C"

}  // namespace chunkfeed::test::cuda
