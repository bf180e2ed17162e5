#include "common/pages.h"

#include <sys/mman.h>

#include <cstdlib>

#include "common/size.h"

namespace chunkfeed {
namespace {

// Smaller mappings could run into the kernel's limit on their number.
constexpr size_t kLeastMappedBytes = 256 * kKiB;

}  // namespace

std::byte* AllocatePages(size_t bytes) {
  if (bytes < kLeastMappedBytes) {
    return static_cast<std::byte*>(std::aligned_alloc(64, bytes / 64 * 64 + 64));
  }
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) return nullptr;
  madvise(data, bytes, MADV_HUGEPAGE);
  return static_cast<std::byte*>(data);
}

void FreePages(std::byte* data, size_t bytes) {
  if (bytes < kLeastMappedBytes) {
    std::free(data);
  } else {
    munmap(data, bytes);
  }
}

}  // namespace chunkfeed
