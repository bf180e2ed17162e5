#include "common/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <mutex>
#include <span>
#include <utility>

#include "common/size.h"

namespace chunkfeed {
namespace {

// Smaller mappings could run into the kernel's limit on their number.
constexpr size_t kLeastMappedBytes = 256 * kKiB;

std::byte* Map(size_t bytes) {
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) return nullptr;
  madvise(data, bytes, MADV_HUGEPAGE);
  return static_cast<std::byte*>(data);
}

// A mapping of its own would be too small for a huge page, so it is cut from a larger one.
std::byte* Carve(size_t bytes) {
  static std::mutex mutex;
  static std::span<std::byte> rest;
  static const size_t kPageBytes = sysconf(_SC_PAGESIZE);
  bytes = (bytes + kPageBytes - 1) / kPageBytes * kPageBytes;
  const std::lock_guard lock(mutex);
  if (rest.size() < bytes) {
    std::byte* more = Map(16 * kHugePageBytes);
    if (more == nullptr) return nullptr;
    if (!rest.empty()) munmap(rest.data(), rest.size());
    rest = {more, 16 * kHugePageBytes};
  }
  return std::exchange(rest, rest.subspan(bytes)).data();
}

}  // namespace

std::byte* AllocatePages(size_t bytes) {
  if (bytes < kLeastMappedBytes) {
    return static_cast<std::byte*>(std::aligned_alloc(64, bytes / 64 * 64 + 64));
  }
  return bytes < 2 * kHugePageBytes ? Carve(bytes) : Map(bytes);
}

void FreePages(std::byte* data, size_t bytes) {
  if (bytes < kLeastMappedBytes) {
    std::free(data);
  } else {
    munmap(data, bytes);
  }
}

}  // namespace chunkfeed
