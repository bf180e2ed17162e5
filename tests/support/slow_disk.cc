// Preloaded into a daemon that has `--io pread --direct on`, it allows ten reads a second.
// A real disk will not do, since a virtual one may answer from its host's memory.

#include <sys/uio.h>

#include <chrono>
#include <mutex>
#include <thread>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" ssize_t preadv(int fd, const iovec* into, int count, off_t offset) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  return preadv2(fd, into, count, offset, 0);
}
