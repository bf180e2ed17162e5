// Preloaded into a daemon that has `--io pread --direct on`, it makes each read take 0.2 s longer.
// A real disk will not do, since a virtual one may answer from its host's memory.

#include <sys/uio.h>

#include <chrono>
#include <thread>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" ssize_t preadv(int fd, const iovec* into, int count, off_t offset) {
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  return preadv2(fd, into, count, offset, 0);
}
