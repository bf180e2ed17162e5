#pragma once

#include <sys/uio.h>

#include <cstdint>
#include <memory>
#include <span>

#include "absl/functional/any_invocable.h"
#include "common/status.h"
#include "server/runtime/blocking_pool.h"

namespace chunkfeed::server {

// The arguments of preadv. The descriptor, the list and its buffers must last until `done`.
struct DiskRead {
  int fd;
  int64_t offset;
  std::span<const iovec> into;
  Requester requester;
  // Gets a count, which may be short, or minus an errno value. It runs on one of the disk's
  // threads and must be brief. It may start another read.
  absl::AnyInvocable<void(int64_t result)> done;
};

// Carries out reads that have to wait for a device. Thread-safe. Destroy it only when no read is
// under way.
class Disk {
 public:
  virtual ~Disk() = default;
  virtual void Read(DiskRead read) = 0;
  virtual const char* name() const = 0;
  virtual size_t rings() const { return 1; }
};

// Fails where io_uring is refused, saying why and how to allow it. Each ring has a thread, which
// copies what it reads, so there is one for each of the `workers`, up to a limit.
absl::StatusOr<std::unique_ptr<Disk>> NewUringDisk(size_t workers = 1);
// `threads` must outlive it.
std::unique_ptr<Disk> NewPreadDisk(BlockingPool& threads);

}  // namespace chunkfeed::server
