#pragma once

#include <cstdint>

#include "common/mutex.h"
#include "server/runtime/thread_pool.h"

namespace chunkfeed::server {

// How many requests may be under way to one bucket. It grows while requests queue, and shrinks when
// the server says to slow down, or when latency shows that they only queue somewhere else.
// Thread-safe.
class RequestWindow {
 public:
  explicit RequestWindow(int64_t most);

  // Calls `start`, which must be brief, now or from a later Leave. Metadata goes before any
  // priority.
  void Enter(Priority priority, bool is_metadata, Task start);
  void Leave();

  void NoteReply(double latency_seconds);
  void NoteThrottled();

  // The latency beyond which another try is likely to be quicker.
  double HedgeSeconds() const;
  // False if too many requests have been hedged of late, as when the server is slow for all.
  bool TakeHedge();

 private:
  bool HasWaiters() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const double most_;
  mutable Mutex mutex_;
  double size_ ABSL_GUARDED_BY(mutex_);
  double under_way_ ABSL_GUARDED_BY(mutex_) = 0;
  bool was_throttled_ ABSL_GUARDED_BY(mutex_) = false;
  // Moving averages of latency and of its distance from that, and about the least that it has been.
  double typical_seconds_ ABSL_GUARDED_BY(mutex_) = 0;
  double deviation_seconds_ ABSL_GUARDED_BY(mutex_) = 0;
  double base_seconds_ ABSL_GUARDED_BY(mutex_) = 1e9;
  double hedges_ ABSL_GUARDED_BY(mutex_) = 8;
  WaitQueue<Task> metadata_waiters_ ABSL_GUARDED_BY(mutex_);
  WaitQueue<Task> waiters_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace chunkfeed::server
