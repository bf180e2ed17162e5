#pragma once

#include <algorithm>
#include <memory>
#include <optional>

#include "client/cpp/base/state.h"
#include "client/cpp/loader/epoch_indices.h"
#include "client/cpp/loader/session.h"
#include "client/cpp/loader/stats_collector.h"

namespace chunkfeed::client {

// One rank's batches from a place to the end of its epoch. When a daemon is lost or comes back, it
// asks again from where it stands, until the user has waited for the timeout. Not thread-safe.
class EpochReader {
 public:
  // `session` and `collector` must outlive it. `indices` is null for all the samples.
  EpochReader(Session& session, StatsCollector& collector, const Batching& batching,
              EpochPosition start, std::shared_ptr<const EpochIndices> indices);
  ~EpochReader() { Stop(); }

  // Whether Take would return at once.
  bool Wait(Clock::time_point deadline);

  // For a pass that is not finished. An error is final.
  absl::StatusOr<Batch> Take(std::optional<void*> cuda_stream);

  // Ends the stream that is running. A later Wait starts another.
  void Stop();

  bool is_streaming() const { return receiver_ != nullptr; }
  int64_t steps_left() const { return steps_.count() - taken_; }
  bool finished() const { return steps_left() == 0; }
  // Of all the ranks.
  int64_t samples_left() const { return length_ - place().position; }

  // Just after the last batch taken, or so many before; a negative number looks ahead.
  EpochPosition place(int64_t back = 0) const {
    return {epoch_, steps_.PositionAfter(std::max<int64_t>(taken_ - back, 0))};
  }

  // Of the stream that is running, which the stats collector has yet to count.
  PassCounters counters() const {
    return receiver_ && receiver_->confirmed() ? receiver_->counters() : PassCounters();
  }

 private:
  v1::StreamRequest::Start StartMessage() const;
  void Connect();
  void LookAhead();
  void Recover(const std::vector<Receiver::Failure>& failures);
  void CountWait(double seconds);
  void NoteDataVersion();

  Session& session_;
  StatsCollector& stats_;
  const Batching batching_;
  const uint64_t epoch_;
  const std::shared_ptr<const EpochIndices> indices_;
  const int64_t length_;
  const Steps steps_;
  int64_t taken_ = 0;
  std::unique_ptr<Receiver> receiver_;
  DataVersion data_version_;
  absl::Status failure_;

  // Since the last batch.
  int losses_ = 0;
  double waited_seconds_ = 0;
  double quiet_seconds_ = 0;  // the part of that since the last sign of progress
  bool was_busy_ = false;     // the last loss was a refusal, or a wait for storage
  bool warned_ = false;
};

}  // namespace chunkfeed::client
