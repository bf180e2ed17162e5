#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "common/descriptor.h"
#include "common/mutex.h"
#include "common/status.h"
#include "server/runtime/thread_pool.h"

namespace chunkfeed::server {

// One thread that drives a libcurl multi handle through epoll, with its own connections.
//
// Post, Stop and `load` are thread-safe. All else is for the loop's own thread.
class EventLoop {
 public:
  using Timer = std::pair<Clock::time_point, uint64_t>;
  using Handle = void*;  // an easy handle
  using Ended = absl::AnyInvocable<void(int curl_code)>;

  static absl::StatusOr<std::unique_ptr<EventLoop>> Start(int64_t idle_connections);
  ~EventLoop();

  void Post(Task task);
  // Ends the thread. What is under way, or posted later, never runs.
  void Stop();

  // The transfers that have been given to it and have not ended, as their owners count them.
  std::atomic<int64_t> load = 0;

  // How many more connections may be kept open for abandoned requests, which count it themselves.
  int64_t spare_connections = 0;

  Timer After(Clock::duration delay, Task task);
  // It may have run already.
  void Cancel(const Timer& timer) { timers_.erase(timer); }

  // One with default options.
  Handle NewHandle();
  // Runs its transfer. The handle is taken back when `ended` has returned.
  void Add(Handle handle, Ended ended);
  // Ends it without a call. Not from inside one of curl's callbacks.
  void Remove(Handle handle);
  // From one of its callbacks: its connection has bytes to read, though its socket may not.
  void ReadAgain(Handle handle);

 private:
  struct Running {
    Ended ended;
    int socket = -1;
  };

  EventLoop() = default;
  static int WatchSocket(Handle handle, int socket, int what, void* loop, void* own);
  void Run();
  void RunPosted();
  void RunTimers();
  void EndFinished();
  void Recycle(Handle handle);
  void Act(int socket, int events);
  int MillisecondsToWait() const;

  Descriptor epoll_;
  Descriptor wake_;
  void* multi_ = nullptr;
  void* share_ = nullptr;
  Clock::time_point curl_due_ = Clock::time_point::max();
  std::map<Timer, Task> timers_;
  uint64_t timers_made_ = 0;
  absl::flat_hash_map<Handle, Running> running_;
  std::vector<Handle> unread_;
  std::vector<Handle> spare_;
  std::atomic<bool> stopping_ = false;
  Mutex mutex_;
  std::vector<Task> posted_ ABSL_GUARDED_BY(mutex_);
  std::thread thread_;
};

}  // namespace chunkfeed::server
