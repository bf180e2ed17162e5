#include "client/cpp/feed.h"

#include <algorithm>

#include "client/cpp/environment.h"
#include "client/cpp/raise.h"

namespace chunkfeed::client {
namespace {

absl::Status Check(const LoaderOptions& options) {
  if (options.prefetch.value_or(1) < 1) {
    return BadArgument("prefetch must be at least 1, got {}", options.prefetch.value_or(1));
  }
  if (options.indices && options.indices_for_epoch) {
    return BadArgument("give indices or indices_for_epoch, not both");
  }
  const int64_t rank = options.rank.value_or(0);
  return Batching{options.batch_size, rank,
                  options.world_size.value_or(std::clamp<int64_t>(rank, 0, (1 << 24) - 1) + 1)}
      .Validate();
}

}  // namespace

Feed::Feed(const Location& dataset, LoaderOptions options) : options_(std::move(options)) {
  Raise(Check(options_));
  source_ = ValueOrRaise(Source::Open(dataset, options_));
  if (options_.indices) {
    indices_ = ValueOrRaise(EpochIndices::Of(*std::move(options_.indices), schema().samples()));
  }
}

void Feed::TellWarnings() const {
  for (const std::string& warning : schema().warnings()) source_->Warn(warning);
}

bool Feed::SetRank(int64_t rank, int64_t world_size) {
  detected_ = {rank, world_size};
  const std::optional<Batching> before = std::exchange(batching_, std::nullopt);
  return before && (before->rank != batching().rank || before->world_size != batching().world_size);
}

void Feed::StartEpoch() {
  if (closed_) Raise(BadArgument("the loader is closed"));
  pass_.reset();
  counted_ = stale_ = superseded_ = withheld_ = in_loop_ = false;
  pass_.emplace(*source_, meter_, batching(), next_, IndicesFor(next_.epoch));
}

Pass& Feed::RunningPass() {
  if (!pass_ || stale_ || closed_) StartEpoch();
  return pass_.value();
}

bool Feed::Wait(Clock::duration longest) {
  Pass& pass = RunningPass();
  const Clock::time_point start = Clock::now();
  const bool ready = pass.Wait(start + longest);
  meter_.CountWait(SecondsSince(start));
  return ready;
}

std::optional<Batch> Feed::Next() {
  Pass& pass = RunningPass();
  std::optional<Batch> batch;
  if (!pass.finished()) {
    const Clock::time_point start = Clock::now();
    batch = ValueOrRaise(pass.Take(options_.cuda_stream));
    meter_.CountWait(SecondsSince(start));
    int64_t bytes = 0;
    for (const Array& array : batch->arrays().first(batch->arrays().size() - 2)) {
      bytes += static_cast<int64_t>(array.bytes);
    }
    meter_.CountBatch(batch->size(), bytes);
  }
  withheld_ = false;
  in_loop_ = batch.has_value();
  // From now on the pass counts, even if it had nothing left to give.
  if (!std::exchange(counted_, true)) next_ = {.epoch = pass.place().epoch + 1};
  return batch;
}

int64_t Feed::size() {
  const Place place = pass_ && in_loop_ ? pass_->place() : current();
  return Steps(batching(), LengthOf(place.epoch), 0).count();
}

std::vector<std::string> Feed::files() { return ValueOrRaise(source_->Files()); }

void Feed::SetEpoch(uint64_t epoch) {
  in_loop_ = false;
  if (epoch != next_.epoch) GoTo({.epoch = epoch});
}

std::string Feed::SaveState() {
  const Place place = current();
  return State{place, FingerprintAt(place)}.ToJson();
}

void Feed::LoadState(const std::string& json) {
  const State state = ValueOrRaise(State::FromJson(json));
  const std::string differences = Differences(state.order, FingerprintAt(state.place));
  if (!differences.empty()) Raise(BadArgument("the state is from another order: {}", differences));
  const int64_t position = state.place.position;
  if (position != 0 && (position < 0 || position > LengthOf(state.place.epoch))) {
    Raise(BadArgument("the state's position is beyond the epoch's {} samples",
                      LengthOf(state.place.epoch)));
  }
  GoTo(state.place);
  superseded_ = true;
  in_loop_ = false;
}

Stats Feed::stats() const {
  Meter meter = meter_;
  if (pass_) meter.CountPass(pass_->counters());
  return meter.stats();
}

void Feed::Close() {
  closed_ = true;
  if (pass_) pass_->Stop();
  source_->Close();
}

// Settled at first use, since a launcher may be set up after the loader is.
const Batching& Feed::batching() {
  if (!batching_) {
    static_assert(static_cast<int>(LastBatch::kPad) == static_cast<int>(LastStep::kPad) &&
                  static_cast<int>(LastBatch::kDrop) == static_cast<int>(LastStep::kDrop));
    Batching settled{.batch_size = options_.batch_size,
                     .last_step = static_cast<LastStep>(options_.last_batch)};
    std::optional<int64_t> rank = options_.rank;
    std::optional<int64_t> world_size = options_.world_size;
    if (detected_ && world_size != 1) {
      rank = rank.value_or(detected_->first);
      world_size = world_size.value_or(detected_->second);
    }
    Raise(SettleRank(rank, world_size, settled));
    batching_ = settled;
  }
  return *batching_;
}

// Null for all the samples.
std::shared_ptr<const EpochIndices> Feed::IndicesFor(uint64_t epoch) {
  if (options_.indices_for_epoch && (indices_ == nullptr || indices_epoch_ != epoch)) {
    indices_ =
        ValueOrRaise(EpochIndices::Of(options_.indices_for_epoch(epoch), schema().samples()));
    indices_epoch_ = epoch;
  }
  return indices_;
}

int64_t Feed::LengthOf(uint64_t epoch) {
  const auto indices = IndicesFor(epoch);
  return indices == nullptr ? schema().samples() : std::ssize(indices->samples);
}

Fingerprint Feed::FingerprintAt(Place place) {
  Fingerprint fingerprint = FingerprintOf(schema());
  if (options_.indices_for_epoch && place.position == 0) {
    // None has been used, and the function may have no answer for an epoch after the last.
    fingerprint["indices"] = "a function of the epoch";
  } else if (const auto indices = IndicesFor(place.epoch)) {
    fingerprint["indices"] = indices->fingerprint;
  }
  return fingerprint;
}

// Just after the last batch handed over.
Place Feed::current() const {
  if (!pass_ || !counted_ || superseded_) return next_;
  if (withheld_) return pass_->place(1);
  return pass_->finished() ? next_ : pass_->place();
}

void Feed::GoTo(Place place) {
  next_ = place;
  if (!counted_) stale_ = true;
}

}  // namespace chunkfeed::client
