// What this process may use of the machine.

#pragma once

#include <cstddef>
#include <cstdint>

namespace chunkfeed::server {

// The machine's memory, or the least limit of the control groups that hold this process.
int64_t AllowedMemory();

// The cores that it may run on, or fewer where a control group limits its time.
size_t AllowedCores();

}  // namespace chunkfeed::server
