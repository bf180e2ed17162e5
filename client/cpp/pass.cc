#include "client/cpp/pass.h"

#include <algorithm>
#include <thread>

namespace chunkfeed::client {
namespace {

using namespace std::chrono_literals;

// A private daemon that dies this often at one batch would do so for ever.
constexpr int kMostPrivateLosses = 3;

}  // namespace

Pass::Pass(Source& source, Meter& meter, const Batching& batching, Place start,
           std::shared_ptr<const EpochIndices> indices)
    : source_(source),
      meter_(meter),
      batching_(batching),
      epoch_(start.epoch),
      indices_(std::move(indices)),
      length_(indices_ ? std::ssize(indices_->samples) : source.schema().samples()),
      steps_(batching, length_, start.position) {
  meter_.StartPass();
  if (!finished()) Connect();
}

v1::StreamRequest::Start Pass::StartMessage() const {
  v1::StreamRequest::Start start;
  start.set_batch_size(batching_.batch_size);
  start.set_rank(batching_.rank);
  start.set_world_size(batching_.world_size);
  start.set_last_batch(static_cast<v1::LastBatch>(batching_.last_step));
  start.set_epoch(epoch_);
  start.set_position(place().position);
  if (opened_ns_) start.set_unchanged_since_ns(*opened_ns_);
  if (indices_ != nullptr) start.set_index_count(std::ssize(indices_->samples));
  return start;
}

// The next epoch starts a group early, and gets the prefetching that this one no longer needs.
void Pass::LookAhead() {
  const int64_t left = steps_.count() - taken_;
  const int64_t group_steps =
      source_.schema().group_samples() / batching_.batch_size / batching_.world_size;
  const int64_t spare = receiver_->has_all() ? receiver_->prefetch() - left : 0;
  if ((spare <= 0 && left >= group_steps) || !source_.can_start_early()) return;
  source_.StartEarly(StartMessage(), indices_, Steps(batching_, length_, 0), spare);
}

void Pass::Connect() {
  auto receiver =
      source_.Stream(StartMessage(), indices_.get(), Steps(batching_, length_, place().position));
  if (receiver.ok()) {
    receiver_ = *std::move(receiver);
  } else if (!absl::IsAborted(receiver.status())) {
    Recover(receiver.status());
  }
}

bool Pass::Wait(Clock::time_point deadline) {
  while (failure_.ok() && !finished()) {
    if (receiver_ == nullptr) {
      std::this_thread::sleep_until(std::min(retry_at_, deadline));
      if (Clock::now() >= deadline) return false;
      Connect();
    } else if (const std::optional<absl::Status> status = receiver_->Wait(deadline)) {
      if (status->ok()) break;
      if (receiver_->confirmed() || absl::IsDeadlineExceeded(*status)) {
        Recover(*status);
      } else {
        Stop();  // an early stream that is of no use
      }
    } else if (losses_ > 0 && !counters().opened_ns && OutOfPatience()) {
      Recover(first_loss_);  // the host does not even refuse
    } else {
      return false;
    }
  }
  return true;
}

absl::StatusOr<Batch> Pass::Take(void* cuda_stream) {
  while (!Wait(Clock::now() + 100ms)) {
  }
  CF_RETURN_IF_ERROR(failure_);
  absl::StatusOr<Batch> batch = receiver_->Take(cuda_stream);
  failure_ = batch.status();
  if (batch.ok()) {
    ++taken_;
    losses_ = 0;
    LookAhead();
  }
  return batch;
}

void Pass::Stop() {
  const PassCounters last = counters();
  meter_.CountPass(last);
  if (!opened_ns_) opened_ns_ = last.opened_ns;
  receiver_.reset();
}

bool Pass::OutOfPatience() const {
  return SecondsSince(lost_at_) >= source_.server().timeout_seconds ||
         (source_.server().address.empty() && losses_ >= kMostPrivateLosses);
}

void Pass::Recover(const absl::Status& status) {
  Stop();
  if (absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status)) source_.Disconnect();
  if (!absl::IsUnavailable(status)) {
    failure_ = status;
    return;
  }
  if (losses_++ == 0) {
    first_loss_ = status;
    lost_at_ = Clock::now();
  }
  if (OutOfPatience()) {
    failure_ = Unavailable("{}; gave up after {} tries in {:.1f} s", MessageOf(status), losses_,
                           SecondsSince(lost_at_));
  }
  retry_at_ = Clock::now() + 20ms * std::min(losses_ - 1, 10);
}

}  // namespace chunkfeed::client
