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

size_t BytesToHugePage(const std::byte* from) {
  return -reinterpret_cast<uintptr_t>(from) % kHugePageBytes;
}

}  // namespace

// The address is only a hint, and another thread may take it first. MAP_FIXED over the reserved
// range would not do: if it failed, nothing would tell whether that range was still there to free.
std::byte* MapShared(int memfd, size_t bytes) {
  void* room = mmap(nullptr, bytes + kHugePageBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room == MAP_FAILED) return nullptr;
  auto* aligned = static_cast<std::byte*>(room);
  aligned += BytesToHugePage(aligned);
  munmap(room, bytes + kHugePageBytes);
  void* data = mmap(aligned, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, memfd, 0);
  return data == MAP_FAILED ? nullptr : static_cast<std::byte*>(data);
}

void CollapseIntoHugePages(MutableBytes range) {
  const size_t before = BytesToHugePage(range.data());
  if (range.size() < before + kHugePageBytes) return;
  range = range.subspan(before, (range.size() - before) / kHugePageBytes * kHugePageBytes);
  // The kernel makes a huge page only where at least one small page exists.
  for (size_t at = 0; at < range.size(); at += kHugePageBytes) PopulatePages(range.subspan(at, 1));
  madvise(range.data(), range.size(), MADV_COLLAPSE);
}

void PopulatePages(MutableBytes range) {
  static const auto kPageBytes = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const size_t before = reinterpret_cast<uintptr_t>(range.data()) % kPageBytes;
  madvise(range.data() - before, range.size() + before, MADV_POPULATE_WRITE);
}

}  // namespace chunkfeed
