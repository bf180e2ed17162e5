#include "common/shared_pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>

#include "common/pages.h"

// From Linux 5.14 and 6.1. An older kernel refuses them, and gives small pages as they are touched.
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

namespace chunkfeed {
namespace {

size_t SmallPageBytes() { return sysconf(_SC_PAGESIZE); }

size_t BytesToHugePage(const std::byte* from) {
  return -reinterpret_cast<uintptr_t>(from) % kHugePageBytes;
}

}  // namespace

std::byte* MapShared(int memfd, size_t bytes) {
  const size_t mapped = (bytes + SmallPageBytes() - 1) / SmallPageBytes() * SmallPageBytes();
  void* reserved =
      mmap(nullptr, mapped + kHugePageBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (reserved == MAP_FAILED) return nullptr;
  const size_t before = BytesToHugePage(static_cast<std::byte*>(reserved));
  std::byte* data = static_cast<std::byte*>(reserved) + before;
  if (mmap(data, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, memfd, 0) == MAP_FAILED) {
    munmap(reserved, mapped + kHugePageBytes);
    return nullptr;
  }
  if (before > 0) munmap(reserved, before);
  munmap(data + mapped, kHugePageBytes - before);
  return data;
}

void CollapseIntoHugePages(MutableBytes range) {
  const size_t before = BytesToHugePage(range.data());
  if (range.size() < before + kHugePageBytes) return;
  range = range.subspan(before, (range.size() - before) / kHugePageBytes * kHugePageBytes);
  // The kernel collapses no page that is all a hole.
  for (size_t at = 0; at < range.size(); at += kHugePageBytes) PopulatePages(range.subspan(at, 1));
  madvise(range.data(), range.size(), MADV_COLLAPSE);
}

void PopulatePages(MutableBytes range) {
  const size_t before = reinterpret_cast<uintptr_t>(range.data()) % SmallPageBytes();
  madvise(range.data() - before, range.size() + before, MADV_POPULATE_WRITE);
}

}  // namespace chunkfeed
