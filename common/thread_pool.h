#pragma once

#include <deque>
#include <thread>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "common/mutex.h"

namespace chunkfeed {

using Task = absl::AnyInvocable<void()>;

// Runs tasks in the order posted, on up to `threads` threads that start as needed.
// Callers bound the queue: each task stands for work that a quota has admitted.
//
// Thread-safe.
class ThreadPool {
 public:
  // `name`, a literal, shows in top and perf.
  ThreadPool(const char* name, size_t threads) : name_(name), limit_(threads) {}
  ~ThreadPool() { Finish(); }

  // Work for the future gives way to work that somebody waits for, though not for ever.
  enum class Urgency : uint8_t { kNow, kLater };

  void Post(Task task, Urgency urgency = Urgency::kNow);

  // Runs the task now if this is one of the pool's threads, where its input is still
  // in the processor's cache, and posts it otherwise. The caller must hold no lock.
  void Run(Task task);

  // Runs all that is queued and ends the threads. Only its tasks may post meanwhile.
  void Finish();

  size_t threads() const { return limit_; }
  bool busy() const;

 private:
  void Work();
  Task Take();

  const char* const name_;
  const size_t limit_;
  mutable Mutex mutex_;
  std::condition_variable posted_;
  std::deque<Task> tasks_ ABSL_GUARDED_BY(mutex_);
  std::deque<Task> later_tasks_ ABSL_GUARDED_BY(mutex_);
  uint64_t taken_ ABSL_GUARDED_BY(mutex_) = 0;
  std::vector<std::thread> threads_ ABSL_GUARDED_BY(mutex_);
  size_t idle_ ABSL_GUARDED_BY(mutex_) = 0;
  bool finishing_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace chunkfeed
