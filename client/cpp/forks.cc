#include "client/cpp/forks.h"

#include <pthread.h>

#include <atomic>

namespace chunkfeed::client {
namespace {

std::atomic<uint64_t> forks = 0;
std::atomic<bool> in_child = false;

void Watch() {
  static const int registered =
      pthread_atfork([] { ++forks; }, [] { ++forks; }, [] { in_child = true; });
  CF_CHECK(registered == 0);
}

}  // namespace

bool InForkedChild() {
  Watch();
  return in_child;
}

absl::Status CheckNotForked() {
  if (!InForkedChild()) return absl::OkStatus();
  return Unusable(
      "chunkfeed cannot be used in a child forked from a process that has used it. A loader "
      "needs no DataLoader workers or other processes: iterate over it where it was made");
}

uint64_t ForkCount() {
  Watch();
  return forks;
}

}  // namespace chunkfeed::client
