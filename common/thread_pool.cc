#include "common/thread_pool.h"

#include <pthread.h>

namespace chunkfeed {
namespace {

thread_local const ThreadPool* current_pool = nullptr;

}  // namespace

void ThreadPool::Post(Task task, Urgency urgency) {
  {
    const MutexLock lock(mutex_);
    (urgency == Urgency::kNow ? tasks_ : later_tasks_).push_back(std::move(task));
    if (tasks_.size() + later_tasks_.size() > idle_ && threads_.size() < limit_ && !finishing_) {
      threads_.emplace_back([this] { Work(); });
    }
  }
  posted_.notify_one();
}

void ThreadPool::Run(Task task) {
  if (current_pool == this) {
    task();
  } else {
    Post(std::move(task));
  }
}

void ThreadPool::Finish() {
  std::vector<std::thread> threads;
  {
    const MutexLock lock(mutex_);
    finishing_ = true;
    threads.swap(threads_);
  }
  posted_.notify_all();
  for (std::thread& thread : threads) thread.join();
}

bool ThreadPool::busy() const {
  const MutexLock lock(mutex_);
  return threads_.size() > idle_ || !tasks_.empty();
}

void ThreadPool::Work() {
  pthread_setname_np(pthread_self(), name_);
  current_pool = this;
  while (Task task = Take()) task();
}

Task ThreadPool::Take() {
  MutexLock lock(mutex_);
  ++idle_;
  while (tasks_.empty() && later_tasks_.empty() && !finishing_) lock.Wait(posted_);
  --idle_;
  const bool later = !later_tasks_.empty() && (tasks_.empty() || ++taken_ % 64 == 0);
  std::deque<Task>& queue = later ? later_tasks_ : tasks_;
  if (queue.empty()) return nullptr;
  Task task = std::move(queue.front());
  queue.pop_front();
  return task;
}

}  // namespace chunkfeed
