#include "client/cpp/loader/epoch_reader.h"

#include <algorithm>
#include <thread>

namespace chunkfeed::client {
namespace {

using namespace std::chrono_literals;

// A private daemon that dies this often at one batch would do so for ever.
constexpr int kMostPrivateLosses = 3;

// After so many at one batch, the work done between them no longer counts as progress.
constexpr int kMostForgivenLosses = 16;

}  // namespace

EpochReader::EpochReader(Session& session, StatsCollector& collector, const Batching& batching,
                         EpochPosition start, std::shared_ptr<const EpochIndices> indices)
    : session_(session),
      stats_(collector),
      batching_(batching),
      epoch_(start.epoch),
      indices_(std::move(indices)),
      length_(session.EpochLength(indices_.get())),
      steps_(batching, length_, start.position) {
  stats_.StartPass(Clock::now());
  if (!finished()) Connect();
}

v1::StreamRequest::Start EpochReader::StartMessage() const {
  v1::StreamRequest::Start start;
  start.set_batch_size(batching_.batch_size);
  start.set_rank(batching_.rank);
  start.set_world_size(batching_.world_size);
  start.set_last_batch(static_cast<v1::LastBatch>(batching_.last_step));
  start.set_epoch(epoch_);
  start.set_position(place().position);
  return start;
}

// The next epoch starts a group early, or once this one has all its credit. It gets the prefetching
// that this one no longer needs, but from a disk only after this one's last batch has come. From a
// bucket, that wait would leave the link idle.
void EpochReader::LookAhead() {
  const int64_t left = steps_left();
  const int64_t group_steps =
      session_.schema().group_samples() / batching_.batch_size / batching_.world_size;
  const bool can_spare = receiver_->has_all() || session_.schema().daemon().reads_by_request();
  const int64_t spare = can_spare ? receiver_->prefetch() - left : 0;
  if ((left >= group_steps && left > receiver_->prefetch()) || !session_.can_start_early()) return;
  session_.StartEarly(StartMessage(), indices_, Steps(batching_, length_, 0), spare);
}

void EpochReader::Connect() {
  auto receiver = session_.Stream(StartMessage(), data_version_, indices_.get(),
                                  Steps(batching_, length_, place().position));
  if (receiver.ok()) {
    receiver_ = *std::move(receiver);
  } else if (absl::IsUnavailable(receiver.status())) {
    losses_ = std::max(losses_, 1);
  } else if (!absl::IsAborted(receiver.status())) {
    failure_ = receiver.status();
  }
}

bool EpochReader::Wait(Clock::time_point deadline) {
  while (failure_.ok() && !finished()) {
    const Clock::time_point start = Clock::now();
    if (receiver_ == nullptr) Connect();
    if (receiver_ == nullptr) {
      std::this_thread::sleep_until(std::min(start + 5ms, deadline));
    } else if (const auto state = receiver_->Wait(std::min(start + 100ms, deadline));
               state == Receiver::State::kReady) {
      break;
    } else if (state == Receiver::State::kFailed) {
      Recover(receiver_->failures());
    }
    // A longer step means that this process stood still, not a daemon.
    CountWait(std::min(SecondsSince(start), 1.0));
    session_.FlushWarnings();
    if (failure_.ok() && Clock::now() >= deadline) return false;
  }
  return true;
}

absl::StatusOr<Batch> EpochReader::Take(std::optional<void*> cuda_stream) {
  while (!Wait(Clock::now() + 100ms)) {
  }
  CF_RETURN_IF_ERROR(failure_);
  session_.FlushWarnings();
  absl::StatusOr<Batch> batch = receiver_->Take(cuda_stream);
  failure_ = batch.status();
  if (!batch.ok()) return batch;
  ++taken_;
  losses_ = 0;
  waited_seconds_ = quiet_seconds_ = 0;
  warned_ = false;
  NoteDataVersion();
  if (receiver_->assignment_version() != session_.daemons().version() && !receiver_->has_all()) {
    Stop();
    Connect();
  } else {
    LookAhead();
  }
  return batch;
}

// Until a batch has been handed over, a pass is free to start on newer data.
void EpochReader::NoteDataVersion() {
  if (!data_version_.opened_ns.empty()) return;
  data_version_ = receiver_->data_version();
  if (data_version_.content_hash) session_.daemons().NoteContent(*data_version_.content_hash);
}

void EpochReader::Stop() {
  stats_.CountPass(counters());
  receiver_.reset();
}

void EpochReader::CountWait(double seconds) {
  const double timeout = session_.server().timeout_seconds;
  waited_seconds_ += seconds;
  quiet_seconds_ += seconds;
  if (receiver_ != nullptr && losses_ <= kMostForgivenLosses)
    quiet_seconds_ = std::min(quiet_seconds_, receiver_->SilentSeconds());
  // A daemon whose disk hangs still answers pings. The others get the second half of the time.
  if (receiver_ != nullptr && waited_seconds_ >= timeout / 2) {
    if (const auto laggards = receiver_->Laggards(timeout / 2); !laggards.empty())
      Recover(laggards);
  }
  if (losses_ == 0 || !failure_.ok()) return;
  const bool is_private = session_.server().address.empty();
  if (quiet_seconds_ >= timeout || (is_private && !was_busy_ && losses_ >= kMostPrivateLosses)) {
    failure_ =
        Unavailable("{}; gave up after {:.1f} s", session_.daemons().Problems(), waited_seconds_);
    Stop();
  } else if (receiver_ == nullptr && quiet_seconds_ > 1 && !is_private &&
             !session_.daemons().Assign().ok() && !std::exchange(warned_, true)) {
    session_.Warn(fmt::format("{}; trying for {} s", session_.daemons().Problems(), timeout));
  }
}

void EpochReader::Recover(const std::vector<Receiver::Failure>& failures) {
  const bool was_early = !receiver_->confirmed();
  const bool is_lone = receiver_->is_lone();
  int64_t in_use = receiver_->daemons();
  if (losses_ <= kMostForgivenLosses)
    quiet_seconds_ = std::min(quiet_seconds_, receiver_->SilentSeconds());
  Stop();
  for (const auto& [address, status, other_content] : failures) {
    const bool stalled = absl::IsDeadlineExceeded(status);
    if (was_early && !stalled) continue;  // a new stream meets whatever still holds
    // A fault that they all share is met again, until one is left to report it. But one that has
    // other data, or has joined in mid-epoch, must not end a pass that a lost one could finish.
    const bool is_stranger = other_content || (!data_version_.opened_ns.empty() &&
                                               !data_version_.opened_ns.contains(address));
    const bool dispensable =
        !is_lone && !absl::IsInvalidArgument(status) && (in_use > 1 || is_stranger);
    if (IsLoss(status) || dispensable) {
      session_.daemons().Lose(address, status);
      ++losses_;
      was_busy_ = IsBusy(status);
      --in_use;
      if (!(stalled && is_lone)) continue;
    }
    // Any later one lies further on, and is met again in its turn.
    if (&status == &failures[0].status) failure_ = status;
  }
}

}  // namespace chunkfeed::client
