#include "client/cpp/memory/shared_memory.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <cerrno>

#include "client/cpp/base/socket_wait.h"
#include "common/memory_link.h"
#include "common/shared_pages.h"

namespace chunkfeed::client {
namespace {

// A user who keeps more batches than this gets the rest in ordinary memory, since a process
// may have only so many mappings.
constexpr int kMostRegions = 2048;

}  // namespace

SharedRegion::~SharedRegion() {
  munmap(data_, bytes_);
  if (const std::shared_ptr<MemoryLink> link = link_.lock()) link->Withdraw(number_);
}

absl::StatusOr<std::shared_ptr<MemoryLink>> MemoryLink::Open(Descriptor socket,
                                                             double timeout_seconds,
                                                             bool commit_pages) {
  if (send(socket.get(), kMemoryGreeting.data(), kMemoryGreeting.size(), MSG_NOSIGNAL) < 0) {
    return SystemError(errno);
  }
  CF_RETURN_IF_ERROR(AwaitInput(socket, timeout_seconds));
  std::string reply(kMemoryGreeting.size() + kMemoryKeyBytes, '\0');
  if (read(socket.get(), reply.data(), reply.size()) != std::ssize(reply) ||
      !reply.starts_with(kMemoryGreeting)) {
    return Unsupported("it takes no memory link");
  }
  return std::shared_ptr<MemoryLink>(
      new MemoryLink(std::move(socket), reply.substr(kMemoryGreeting.size()), commit_pages));
}

// Closing alone would leave it open in forked children.
MemoryLink::~MemoryLink() { shutdown(socket_.get(), SHUT_RDWR); }

std::unique_ptr<SharedRegion> MemoryLink::NewRegion(size_t bytes) {
  rlimit file_size = {};
  getrlimit(RLIMIT_FSIZE, &file_size);  // passing it would raise SIGXFSZ
  if (regions_ >= kMostRegions || bytes > file_size.rlim_cur) return nullptr;
  // A memfd of any size is granted, so ask whether ordinary memory of this size would be.
  void* trial = mmap(nullptr, bytes, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (trial == MAP_FAILED) return nullptr;
  munmap(trial, bytes);

  const Descriptor memory(memfd_create("chunkfeed-batch", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  const auto size = static_cast<off_t>(bytes);
  if (ftruncate(memory.get(), size) != 0 ||
      fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return nullptr;
  }
  std::byte* data = MapShared(memory.get(), bytes);
  if (data == nullptr) return nullptr;
  ++regions_;
  auto region = std::make_unique<SharedRegion>(weak_from_this(), ++last_region_, data, bytes);
  if (commit_pages_) {
    CollapseIntoHugePages({data, bytes});
    if (fallocate(memory.get(), 0, 0, size) != 0) return nullptr;
  }
  return Tell(region->number(), memory.get()) ? std::move(region) : nullptr;
}

bool MemoryLink::Tell(uint64_t region, int memory) const {
  for (const Clock::time_point start = Clock::now(); !SendMemoryNote(socket_, region, memory);) {
    if (errno != EAGAIN) return false;
    // The daemon has stopped listening. Once it does, it unmaps all and sends frames.
    if (SecondsSince(start) > 1) shutdown(socket_.get(), SHUT_RDWR);
    pollfd watched = {socket_.get(), POLLOUT};
    poll(&watched, 1, 100);
  }
  return true;
}

void MemoryLink::Withdraw(uint64_t region) {
  --regions_;
  Tell(region, -1);
}

}  // namespace chunkfeed::client
