#pragma once

#include <sys/uio.h>

#include "common/bytes.h"

namespace chunkfeed {

// memcpy for a destination that is not in the processor's cache and will not be read
// soon. It writes past the cache, which spares reading the old bytes first. Call
// FinishColdCopies before telling another thread or a device about the result.
void CopyCold(std::byte* to, Bytes from);
void FinishColdCopies();

// Both, into the front of several buffers.
void ScatterCold(Bytes from, std::span<const iovec> into);

}  // namespace chunkfeed
