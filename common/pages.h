// Memory for large buffers.

#pragma once

#include <cstddef>

namespace chunkfeed {

constexpr size_t kHugePageBytes = 2 << 20;

// Aligned to 64 bytes at least, and null if there is none. Large sizes bypass malloc, so
// that freeing them shrinks the process, and ask for huge pages, which fault 512 times less.
std::byte* AllocatePages(size_t bytes);
void FreePages(std::byte* data, size_t bytes);

}  // namespace chunkfeed
