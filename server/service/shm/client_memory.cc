#include "server/service/shm/client_memory.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "common/shared_pages.h"
#include "common/size.h"

namespace chunkfeed::server {
namespace {

// All clients together get half of the kernel's usual limit on mappings, and a small part of
// the address space.
constexpr size_t kMostRegionsOfLink = 4096;
constexpr int64_t kMostRegions = 32'768;
constexpr int64_t kMostBytes = 16'384 * kGiB;

std::atomic<int64_t> all_regions = 0;
std::atomic<int64_t> all_bytes = 0;

// The seal shows that it is a memfd, and so no dataset. A region that shrank, or had no huge
// page left to back it, would kill the daemon with SIGBUS.
std::shared_ptr<BatchMemory> Map(const Descriptor& memory) {
  const int seals = fcntl(memory.get(), F_GET_SEALS);
  struct statfs system = {};
  struct stat facts = {};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstatfs(memory.get(), &system) != 0 ||
      system.f_type != TMPFS_MAGIC || fstat(memory.get(), &facts) != 0 ||
      all_regions >= kMostRegions || facts.st_size > kMostBytes - all_bytes) {
    return nullptr;
  }
  std::byte* data = MapShared(memory.get(), facts.st_size);
  if (data == nullptr) return nullptr;
  ++all_regions;
  all_bytes += facts.st_size;
  // Collapsing pages that the client has committed would move them to the daemon's control group.
  return {new BatchMemory(MutableBytes(data, facts.st_size), /*collapse=*/facts.st_blocks == 0),
          [](BatchMemory* region) {
            munmap(region->bytes.data(), region->bytes.size());
            --all_regions;
            all_bytes -= std::ssize(region->bytes);
            delete region;
          }};
}

}  // namespace

bool ClientMemory::Receive() {
  const MutexLock lock(mutex_);
  // A bounded number, so that one client cannot hold the thread that serves all links.
  for (size_t i = 0; i < kMostRegionsOfLink; ++i) {
    const absl::StatusOr<std::optional<MemoryNote>> note = ReceiveMemoryNote(socket_);
    if (!note.ok()) return false;
    if (!note->has_value()) break;
    regions_.erase((*note)->region);
    if ((*note)->memory.valid() && regions_.size() < kMostRegionsOfLink) {
      regions_[(*note)->region] = Map((*note)->memory);
    }
  }
  return true;
}

std::shared_ptr<BatchMemory> ClientMemory::Find(uint64_t region) {
  for (const bool looked_again : {false, true}) {
    // The client sends a region's note before it names the region in a stream.
    if (looked_again) Receive();
    const MutexLock lock(mutex_);
    if (const auto found = regions_.find(region); found != regions_.end()) return found->second;
  }
  return nullptr;
}

}  // namespace chunkfeed::server
