// Controls for the simulated libcuda.so.1, which has two GPUs unless CUDA_VISIBLE_DEVICES names
// fewer.
//
// It runs nothing until the host waits for it, and then only what that wait covers, so
// work is as late as CUDA allows. It also tracks which work is ordered before which, and
// reports any two uses of the same memory that no fence separates. What cuda.h forbids, or says
// spoils the capture of a graph, is a fault too.

#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace chunkfeed::test::cuda {

// A call that the driver ignores, as if the code under test had left it out.
enum class Fence : unsigned char {
  kNone,
  kHostWaits,
  kConsumerWaits,
  kCopyWaits,
  kConsumerRecords
};

// Since Reset.
struct Counts {
  int copies = 0;
  int allocations = 0;  // of GPU memory or page-locked memory
  int frees = 0;
  int legacy_stream_uses = 0;  // by the library
  int waits_for_context = 0;   // on the host
};

// Forgets past faults.
void Reset(Fence removed = Fence::kNone);

// Allocations of GPU memory that are larger will fail, until Reset.
void LimitAllocations(size_t bytes);

// Shared memory cannot be page-locked, until Reset.
void RefuseRegistration();

// Each wait on the host takes this long, until Reset.
void SlowDown(int milliseconds);

// The next wait by a consumer's stream will fail.
void FailNextConsumerWait();

// Makes a GPU's context current on this thread, or none.
void SetDevice(int gpu);

void* NewStream(int gpu = 0, bool blocking = false);
void BeginCapture(void* stream);
void EndCapture(void* stream);

// Queues work that reads device memory.
void LaunchKernel(void* stream, const void* memory, size_t bytes,
                  std::function<void(std::string)> saw);

void RunAll();

std::vector<std::string> Faults();
Counts CountsSoFar();

// Memory, events, modules, the library's streams and context references that have not been freed.
int LiveObjects();

}  // namespace chunkfeed::test::cuda
