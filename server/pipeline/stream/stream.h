#pragma once

#include <deque>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "server/pipeline/stream/fragment.h"
#include "server/pipeline/stream/prefetcher.h"
#include "server/pipeline/stream/ragged_planner.h"

namespace chunkfeed::server {

struct StreamOptions {
  Batching batching;
  uint64_t epoch = 0;
  int64_t position = 0;
  std::optional<IndexList> indices;
  bool early = false;  // its epoch has yet to begin
  std::optional<Share> share;
  // Where each output begins in a BatchMemory. Empty if none will be given, or if the sampling is
  // ragged: then RaggedBatch says.
  std::vector<int64_t> array_offsets;
  SamplingOptions sampling;  // that gave the stream's, if that is ragged
};

struct StreamCounters {
  int64_t bytes_read = 0;
  int64_t chunks_decoded = 0;
  int64_t chunks_needed = 0;
  // How long each stage has been busy, or has kept Next waiting.
  double disk_seconds = 0;
  double decode_seconds = 0;
  // What those are made from, which only ever rises.
  double worker_read_seconds = 0;
  double worker_decode_seconds = 0;
  double disk_wait_seconds = 0;
  std::shared_ptr<const RequestCounters> remote;
};

// One rank's share of one epoch, as fragments in order. It assembles them in parallel, as far as
// its share of the memory and the client's credit go; on remote storage, also past the credit.
//
// Thread-safe.
class Stream : public std::enable_shared_from_this<Stream> {
 public:
  // `sampling` has passed Engine::CheckFits. It blocks, and does not keep `storage`. Dropping the
  // result cancels the stream.
  static absl::StatusOr<std::shared_ptr<Stream>> Open(Engine& engine, const Storage& storage,
                                                      Sampling sampling, StreamOptions options);

  const StreamContext& context() const { return *context_; }
  const Sampling& sampling() const { return context_->sampling; }
  const Steps& steps() const { return steps_; }

  // Allows the batches numbered below `batches`.
  void Credit(int64_t batches);
  // Allows one more batch for each entry, to be assembled there unless that is null. Fails if the
  // batch would not fit, unless it is ragged: that then comes in frames.
  absl::Status CreditInto(std::span<const std::shared_ptr<BatchMemory>> memories);

  // The next fragment, or null if the deadline comes first. After an error there is no more.
  // A fragment holds up later ones for as long as it is kept.
  absl::StatusOr<std::shared_ptr<const Fragment>> Next(Clock::time_point deadline);
  // Whether Next has given the last fragment.
  bool finished() const;
  // Whether Next has given all that the credit allows.
  bool out_of_credit() const;

  // For an early stream, as in DatasetSnapshot.
  std::future<bool> BeginEpoch(const Storage& storage, int64_t time_ns);
  // Whether it has not failed, and a stream of `fresh` would read the same fields in the same
  // order.
  bool IsSoundFor(const Sampling& fresh) const;
  // Frees all that it holds, once the reads under way have ended.
  void Cancel();
  StreamCounters counters() const;

 private:
  struct Slot {
    int64_t first_row;
    std::shared_ptr<const BatchPlan> batch;
    StreamPosition next;
    Quota::Permit read_ahead;  // if it was planned before its credit
    std::optional<absl::StatusOr<std::shared_ptr<const Fragment>>> result;
  };

  Stream(Engine& engine, const Storage& storage, Sampling sampling, StreamOptions options,
         std::shared_ptr<const ChosenSamples> indices);

  bool IsNextCredited() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::shared_ptr<BatchMemory> MemoryFor(int64_t batch, const BatchPlan& plan) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::span<const int64_t> ArrayOffsets(const BatchPlan& plan) const;
  absl::StatusOr<std::optional<Slot>> AwaitSlot(Clock::time_point deadline);
  bool HidesLatency() const;
  bool CanPlan() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool IsWorthWaking() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Wake() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::optional<absl::StatusOr<FragmentPlan>> NextPlan();
  void PlanFragments();
  void Assemble(int64_t number, FragmentPlan fragment_plan, Quota::Permit permit);
  void Release(int64_t cost, int64_t uncharged_bytes);

  const std::shared_ptr<StreamContext> context_;        // first, since it keeps the engine alive
  const std::shared_ptr<const ChosenSamples> indices_;  // or null
  Order order_;
  const Steps steps_;
  const int64_t batch_size_;
  const std::vector<int64_t> array_offsets_;
  const bool reads_ahead_;
  // These belong to the one task that is planning.
  FragmentPlanner planner_;
  std::optional<RaggedPlanner> ragged_planner_;
  Prefetcher prefetcher_;
  const int64_t least_window_;

  mutable Mutex mutex_;
  std::condition_variable changed_;
  bool planning_ ABSL_GUARDED_BY(mutex_) = false;
  bool failed_ ABSL_GUARDED_BY(mutex_) = false;
  int64_t credited_rows_ ABSL_GUARDED_BY(mutex_) = 0;
  // By batch, until Next has passed it.
  std::map<int64_t, std::shared_ptr<BatchMemory>> memories_ ABSL_GUARDED_BY(mutex_);
  int64_t planned_rows_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t held_cost_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t held_uncharged_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t held_fragments_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t window_fragments_ ABSL_GUARDED_BY(mutex_);
  std::deque<Slot> slots_ ABSL_GUARDED_BY(mutex_);
  int64_t first_slot_ ABSL_GUARDED_BY(mutex_) = 0;
  Clock::time_point wanted_since_ ABSL_GUARDED_BY(mutex_);  // the first slot's fragment
  double disk_wait_seconds_ ABSL_GUARDED_BY(mutex_) = 0;
  double worker_wait_seconds_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace chunkfeed::server
