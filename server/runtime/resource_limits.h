// What this process may use of the machine.

#pragma once

#include <cstddef>
#include <cstdint>

namespace chunkfeed::server {

// The machine's memory, or the least limit of the control groups that hold this process.
int64_t AllowedMemory();

// The cores that it may run on, or fewer where a control group limits its time.
size_t AllowedCores();

// Widens the calling thread's CPU mask to all that its container or Slurm job may use. A private
// daemon inherits the mask of the rank that starts it, which OpenMP may have bound to one core.
void UseAllCoresOfJob();

}  // namespace chunkfeed::server
