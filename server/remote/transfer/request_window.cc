#include "server/remote/transfer/request_window.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/container/inlined_vector.h"

namespace chunkfeed::server {
namespace {

constexpr double kFirstSize = 32;

}  // namespace

RequestWindow::RequestWindow(int64_t most)
    : most_(static_cast<double>(most)), size_(std::min(most_, kFirstSize)) {}

bool RequestWindow::HasWaiters() const { return !metadata_waiters_.empty() || !waiters_.empty(); }

void RequestWindow::Enter(Priority priority, bool is_metadata, Task start) {
  {
    const MutexLock lock(mutex_);
    if (HasWaiters() || under_way_ + 1 > size_)
      return (is_metadata ? metadata_waiters_ : waiters_).Push(std::move(start), priority);
    ++under_way_;
  }
  start();
}

void RequestWindow::Leave() {
  absl::InlinedVector<Task, 2> admitted;
  {
    const MutexLock lock(mutex_);
    for (--under_way_; HasWaiters() && under_way_ + 1 <= size_; ++under_way_)
      admitted.push_back((metadata_waiters_.empty() ? waiters_ : metadata_waiters_).Pop());
  }
  for (Task& start : admitted) start();
}

void RequestWindow::NoteReply(double latency_seconds) {
  const MutexLock lock(mutex_);
  // One straggler must not move it far.
  const double sample = std::min(latency_seconds, 3 * typical_seconds_ + 0.01);
  if (typical_seconds_ == 0) {
    typical_seconds_ = latency_seconds;
    deviation_seconds_ = latency_seconds / 2;
  } else {
    deviation_seconds_ += (std::abs(sample - typical_seconds_) - deviation_seconds_) / 32;
    typical_seconds_ += (sample - typical_seconds_) / 32;
  }
  base_seconds_ = std::min(base_seconds_ * 1.00005, typical_seconds_);
  hedges_ = std::min(hedges_ + 0.1, 32.0);
  if (typical_seconds_ > 2 * base_seconds_ + 0.03) {
    size_ = std::max(size_ - 0.5, std::min(size_, kFirstSize));
  } else if (HasWaiters() && typical_seconds_ < 1.5 * base_seconds_ + 0.015) {
    size_ = std::min(size_ + (was_throttled_ ? 0.1 : 1), most_);
  }
}

// It settles where one request in twenty is throttled. Halving, as TCP does, would let the few 503s
// that a healthy bucket gives keep the window small.
void RequestWindow::NoteThrottled() {
  const MutexLock lock(mutex_);
  was_throttled_ = true;
  size_ = std::max(size_ - 2, 1.0);
}

// As TCP sets its timeout (RFC 6298).
double RequestWindow::HedgeSeconds() const {
  const MutexLock lock(mutex_);
  return typical_seconds_ == 0 ? 1 : typical_seconds_ + std::max(4 * deviation_seconds_, 0.04);
}

bool RequestWindow::TakeHedge() {
  const MutexLock lock(mutex_);
  if (hedges_ < 1) return false;
  --hedges_;
  return true;
}

}  // namespace chunkfeed::server
