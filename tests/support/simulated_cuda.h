// Controls for the simulated libcuda.so.1.
//
// It runs nothing until the host waits for it, and then only what that wait covers, so
// work is as late as CUDA allows. It also tracks which work is ordered before which, and
// reports any two uses of the same memory that no fence separates.

#pragma once

#include <cstddef>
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

// Forgets past faults.
void Reset(Fence removed = Fence::kNone);

// Allocations beyond this many more will fail.
void LimitAllocations(int count);

// Shared memory cannot be page-locked, until Reset.
void RefuseRegistration();

// Each wait on the host takes this long, until Reset.
void SlowDown(int milliseconds);

// The next wait by a consumer's stream will fail.
void FailNextConsumerWait();

void* NewStream();

// Queues work that reads device memory.
void LaunchKernel(void* stream, const void* memory, size_t bytes,
                  std::function<void(std::string)> saw);

void RunAll();

std::vector<std::string> Faults();

// Memory, events, the library's streams and context references that have not been freed.
int LiveObjects();
int CopiesQueued();

}  // namespace chunkfeed::test::cuda
