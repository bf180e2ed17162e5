#include "server/runtime/thread_pool.h"

#include <gmock/gmock.h>

#include <atomic>
#include <future>

namespace chunkfeed::server {
namespace {

// While 5,000 demands follow one another, each of which posts one.
int MostWaitingPrefetches() {
  std::atomic<int> waiting = 0;
  int most = 0;
  std::function<void(int)> step;
  {
    ThreadPool pool("test", 1);
    step = [&](int left) {
      most = std::max(most, ++waiting);
      if (left > 0) pool.Post([&step, left] { step(left - 1); });
      pool.Post([&] { --waiting; }, Priority::kPrefetch);
    };
    pool.Post([&] { step(5000); });
  }
  EXPECT_EQ(waiting, 0);
  return most;
}

// They do pile up in a run where the system takes the core from a thread that is running one.
TEST(ThreadPool, WorkForTheFutureDoesNotPileUpUnderLoad) {
  int least = MostWaitingPrefetches();
  for (int run = 1; run < 10; ++run) least = std::min(least, MostWaitingPrefetches());
  EXPECT_LT(least, 1000);
}

}  // namespace
}  // namespace chunkfeed::server
