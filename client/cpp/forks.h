// What fork has done to this process. It is watched from the first call on.

#pragma once

#include <cstdint>

#include "common/status.h"

namespace chunkfeed::client {

// A child has none of the library's threads, its sockets are the parent's, and any lock
// may be held for ever. So nothing may be used there, or destroyed.
bool InForkedChild();
absl::Status CheckNotForked();

// Changes whenever this process forks.
uint64_t ForkCount();

}  // namespace chunkfeed::client
