#include "chunkfeed/loader.h"

#include <unistd.h>

#include <algorithm>

#include "client/cpp/environment.h"
#include "client/cpp/epoch_indices.h"
#include "client/cpp/meter.h"
#include "client/cpp/raise.h"
#include "client/cpp/state.h"
#include "common/size.h"

namespace chunkfeed {

using client::Raise;
using client::ValueOrRaise;

class Loader::Impl {
 public:
  Impl(const std::string& dataset, LoaderOptions options) : options_(std::move(options)) {
    Raise(CheckOptions());
    sampling_.mutable_fields()->Add(options_.fields.begin(), options_.fields.end());
    sampling_.set_shuffle(options_.shuffle);
    sampling_.set_seed(options_.seed);
    sampling_.set_shuffle_buffer_bytes(
        ValueOrRaise(Within("shuffle_buffer", ParseSize(options_.shuffle_buffer))));
    slot_maker_ = ValueOrRaise(client::SlotMakerFor(options_.device));
    connection_ = ValueOrRaise(client::Connection::Open(options_.server));
    sampling_.mutable_dataset()->set_path(ValueOrRaise(connection_->Resolve(dataset)));
    schema_ = ValueOrRaise(connection_->Prepare(sampling_));
    if (options_.indices) {
      indices_ =
          ValueOrRaise(client::EpochIndices::Of(*std::move(options_.indices), schema_.samples()));
    }
    for (const std::string& warning : schema_.warnings()) {
      options_.on_warning ? options_.on_warning(warning)
                          : fmt::print(stderr, "chunkfeed: warning: {}\n", warning);
    }
  }

  bool forked() const { return getpid() != process_; }

  void StartEpoch() {
    EndPass();
    if (lost_daemon_) connection_ = ValueOrRaise(client::Connection::Open(options_.server));
    lost_daemon_ = false;
    const auto indices = IndicesFor(next_.epoch);
    pass_.emplace(Pass{next_, indices, Steps(batching(), LengthOf(next_.epoch), next_.position)});
    meter_.StartPass();
    if (pass_->steps.count() == 0) return;
    try {
      Connect(*pass_);
    } catch (...) {
      pass_.reset();
      throw;
    }
  }

  std::optional<Batch> Next() {
    if (!pass_ || pass_->stale) StartEpoch();
    Pass& pass = pass_.value();
    // From now on the pass counts, even if it has nothing left to give.
    if (pass.taken == pass.steps.count()) {
      if (pass.taken == 0) Count(pass);
      return std::nullopt;
    }
    const Clock::time_point asked_at = Clock::now();
    absl::StatusOr<Batch> batch =
        pass.failure.ok() ? pass.receiver->Take(options_.cuda_stream) : pass.failure;
    pass.failure = batch.status();
    lost_daemon_ = absl::IsUnavailable(pass.failure);
    Raise(pass.failure);

    if (pass.taken++ == 0) Count(pass);
    meter_.CountBatch(batch->size(), batch->size() * field_bytes_, asked_at);
    return *std::move(batch);
  }

  int64_t size() { return Steps(batching(), LengthOf(current().epoch), 0).count(); }

  void SetEpoch(uint64_t epoch) {
    if (epoch != next_.epoch) GoTo({.epoch = epoch});
  }

  std::string SaveState() {
    const client::Place place = current();
    return client::State{place, FingerprintAt(place)}.ToJson();
  }

  void LoadState(const std::string& json) {
    const client::State state = ValueOrRaise(client::State::FromJson(json));
    const std::string differences = client::Differences(state.order, FingerprintAt(state.place));
    if (!differences.empty())
      Raise(BadArgument("the state is from another order: {}", differences));
    const int64_t position = state.place.position;
    if (position != 0 && (position < 0 || position > LengthOf(state.place.epoch))) {
      Raise(BadArgument("the state's position is beyond the epoch's {} samples",
                        LengthOf(state.place.epoch)));
    }
    GoTo(state.place);
    if (pass_) pass_->superseded = true;
  }

  Stats stats() const {
    client::Meter meter = meter_;
    if (pass_ && pass_->receiver != nullptr) meter.CountPass(pass_->receiver->counters());
    return meter.stats();
  }

 private:
  struct Pass {
    client::Place start;
    std::shared_ptr<const client::EpochIndices> indices;  // the receiver's call reads them
    Steps steps;
    std::unique_ptr<client::Receiver> receiver;  // null if there are no steps
    int64_t taken = 0;
    absl::Status failure;
    bool counted = false;     // `next_` has moved on to the epoch after it
    bool stale = false;       // another start was chosen before it gave a batch
    bool superseded = false;  // a loaded state is the one to save
  };

  absl::Status CheckOptions() const {
    if (options_.prefetch.value_or(1) < 1) {
      return BadArgument("prefetch must be at least 1, got {}", options_.prefetch.value_or(1));
    }
    if (options_.indices && options_.indices_for_epoch)
      return BadArgument("give indices or indices_for_epoch, not both");
    const int64_t rank = options_.rank.value_or(0);
    return Batching{options_.batch_size, rank,
                    options_.world_size.value_or(std::clamp<int64_t>(rank, 0, INT32_MAX) + 1)}
        .Validate();
  }

  // Settled at first use, since a launcher may be set up after the loader is.
  const Batching& batching() {
    if (!batching_) {
      static_assert(static_cast<int>(LastBatch::kPad) == static_cast<int>(LastStep::kPad) &&
                    static_cast<int>(LastBatch::kDrop) == static_cast<int>(LastStep::kDrop));
      Batching settled{.batch_size = options_.batch_size,
                       .last_step = static_cast<LastStep>(options_.last_batch)};
      Raise(client::SettleRank(options_.rank, options_.world_size, settled));
      batching_ = settled;
    }
    return *batching_;
  }

  // Null for all the samples.
  std::shared_ptr<const client::EpochIndices> IndicesFor(uint64_t epoch) {
    if (options_.indices_for_epoch && (indices_ == nullptr || indices_epoch_ != epoch)) {
      indices_ = ValueOrRaise(
          client::EpochIndices::Of(options_.indices_for_epoch(epoch), schema_.samples()));
      indices_epoch_ = epoch;
    }
    return indices_;
  }

  int64_t LengthOf(uint64_t epoch) {
    const auto indices = IndicesFor(epoch);
    return indices == nullptr ? schema_.samples() : std::ssize(indices->samples);
  }

  client::Fingerprint FingerprintAt(client::Place place) {
    client::Fingerprint fingerprint = client::FingerprintOf(schema_);
    if (options_.indices_for_epoch && place.position == 0) {
      // None has been used, and the function may have no answer for an epoch after the last.
      fingerprint["indices"] = "a function of the epoch";
    } else if (const auto indices = IndicesFor(place.epoch)) {
      fingerprint["indices"] = indices->fingerprint;
    }
    return fingerprint;
  }

  // Just after the last batch handed over.
  client::Place current() const {
    if (!pass_ || !pass_->counted || pass_->superseded || pass_->taken == pass_->steps.count())
      return next_;
    return {pass_->start.epoch, pass_->steps.PositionAfter(pass_->taken)};
  }

  void Count(Pass& pass) {
    if (!pass.counted) next_ = {.epoch = pass.start.epoch + 1};
    pass.counted = true;
  }

  void GoTo(client::Place place) {
    next_ = place;
    if (pass_ && !pass_->counted) pass_->stale = true;
  }

  void Connect(Pass& pass) {
    v1::StreamRequest::Start start;
    *start.mutable_sampling() = sampling_;
    start.set_batch_size(batching().batch_size);
    start.set_rank(batching().rank);
    start.set_world_size(batching().world_size);
    start.set_last_batch(static_cast<v1::LastBatch>(batching().last_step));
    start.set_epoch(pass.start.epoch);
    start.set_position(pass.start.position);
    std::span<const int64_t> indices;
    if (pass.indices != nullptr) {
      indices = pass.indices->samples;
      start.set_index_count(std::ssize(indices));
    }
    const auto layout = std::make_shared<const client::Layout>(
        ValueOrRaise(client::Layout::Of(schema_, pass.steps.RowsIn(0))));
    field_bytes_ = layout->field_bytes();
    // Each GPU slot costs allocations that stall the device, so there are fewer.
    const int64_t most = options_.device == "cpu" ? 1024 : 64;
    const int64_t prefetch = std::min<int64_t>(
        options_.prefetch.value_or(std::clamp<int64_t>(32 * kMiB / layout->slot_bytes, 2, most)),
        INT32_MAX);
    if (slots_ == nullptr || slots_->slot_bytes() < layout->slot_bytes) {
      slots_ = std::make_shared<client::SlotPool>(slot_maker_, layout->slot_bytes, prefetch + 2);
    }
    pass.receiver = std::make_unique<client::Receiver>(
        connection_->Stream(start, indices),
        client::Receiver::Plan{sampling_.dataset().path(), schema_, pass.steps, layout, slots_,
                               prefetch});
  }

  void EndPass() {
    if (pass_ && pass_->receiver != nullptr) meter_.CountPass(pass_->receiver->counters());
    pass_.reset();
  }

  const pid_t process_ = getpid();
  LoaderOptions options_;
  v1::Sampling sampling_;
  v1::Schema schema_;
  client::SlotMaker slot_maker_;
  std::shared_ptr<client::SlotPool> slots_;
  std::unique_ptr<client::Connection> connection_;
  bool lost_daemon_ = false;
  std::optional<Batching> batching_;
  std::shared_ptr<const client::EpochIndices> indices_;
  uint64_t indices_epoch_ = 0;
  int64_t field_bytes_ = 0;
  client::Meter meter_;
  client::Place next_;  // where the next pass starts
  std::optional<Pass> pass_;
};

Loader::Loader(const std::string& dataset, LoaderOptions options)
    : impl_(std::make_unique<Impl>(dataset, std::move(options))) {}

Loader::Loader(Loader&&) noexcept = default;

Loader& Loader::operator=(Loader&& other) noexcept {
  const Loader old(std::move(*this));
  impl_.swap(other.impl_);
  return *this;
}

Loader::~Loader() {
  // The child has none of the threads, and its sockets are the parent's.
  if (impl_ != nullptr && impl_->forked()) std::ignore = impl_.release();
}

Loader::Impl& Loader::impl() const {
  if (impl_ == nullptr) throw Error("the loader has been moved from");
  if (impl_->forked()) {
    throw Error(
        "a loader cannot be used in a forked child; it needs no worker processes, so use it where "
        "it was made");
  }
  return *impl_;
}

void Loader::StartEpoch() { impl().StartEpoch(); }
std::optional<Batch> Loader::Next() { return impl().Next(); }
int64_t Loader::size() { return impl().size(); }
void Loader::SetEpoch(uint64_t epoch) { impl().SetEpoch(epoch); }
std::string Loader::SaveState() { return impl().SaveState(); }
void Loader::LoadState(const std::string& state) { impl().LoadState(state); }
Stats Loader::stats() const { return impl().stats(); }

}  // namespace chunkfeed
