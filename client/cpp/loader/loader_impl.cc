#include "client/cpp/loader/loader_impl.h"

#include <algorithm>

#include "client/cpp/base/environment.h"
#include "client/cpp/base/raise.h"
#include "common/text.h"

namespace chunkfeed::client {
namespace {

// Each holds prefetched batches and a place at the daemon. An idler pass reconnects when it is
// used.
constexpr size_t kMostStreams = 8;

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

// Names those that could make these options cut other samples than a state's.
std::string CuttingOptions(const LoaderOptions& options) {
  std::string names;
  if (!options.sel.empty()) names += "sel, ";
  if (!options.periodic.empty()) names += "periodic, ";
  if (options.edges != Edges::kDrop) names += "edges, ";
  if (!options.boundaries.empty()) names += "boundaries, ";
  if (!options.scale.empty()) names += "scale, ";
  if (!options.outputs.empty()) names += "outputs, ";
  return names + "select, window or stride";
}

}  // namespace

LoaderImpl::LoaderImpl(const Location& dataset, LoaderOptions options, Purpose purpose,
                       std::optional<GpuBinding> binding)
    : dataset_(dataset),
      options_(std::move(options)),
      purpose_(purpose),
      binding_(std::move(binding)) {
  Raise(Check(options_));
  session_ = OpenSession({});
  warnings_ = session_->warnings();
  if (options_.indices) SetIndices(*std::exchange(options_.indices, std::nullopt));
}

std::unique_ptr<Session> LoaderImpl::OpenSession(const Session::Snapshots& snapshots) const {
  return ValueOrRaise(Session::Open(dataset_, options_, purpose_,
                                    binding_ ? binding_->allocator : nullptr, snapshots));
}

void LoaderImpl::TellWarnings() {
  for (const std::string& warning : TakeWarnings()) session_->Warn(warning);
}

bool LoaderImpl::SetRank(int64_t rank, int64_t world_size) {
  detected_ = {rank, world_size};
  const std::optional<Batching> before = std::exchange(batching_, std::nullopt);
  return before && (before->rank != batching().rank || before->world_size != batching().world_size);
}

void LoaderImpl::WrapLastStep() {
  wraps_last_step_ = true;
  batching_.reset();
}

LoaderImpl::PassId LoaderImpl::StartPass() {
  const PassId id = ++latest_;
  iterations_[id].start = next_;
  try {
    Use(id);
  } catch (...) {
    iterations_.erase(id);
    throw;
  }
  if (resumption_ && resumption_->samples_left) {
    warnings_.push_back(fmt::format(
        "a new pass begins at the start of epoch {}, but the pass that resumed epoch {} had {} "
        "samples left; to look at a batch, do so before load_state_dict",
        next_.epoch, resumption_->place.epoch, *resumption_->samples_left));
    resumption_.reset();
  }
  // A pass that has been given up, or has finished, no longer sets the state.
  if (handover_ && (handover_->ends_pass || !iterations_.contains(handover_->id)))
    handover_.reset();
  in_loop_ = false;
  return id;
}

void LoaderImpl::EndPass(PassId id) { iterations_.erase(id); }

LoaderImpl::Iteration& LoaderImpl::Use(PassId id) {
  if (closed_) Raise(BadArgument("the loader is closed"));
  Iteration& iteration = iterations_.at(id);
  iteration.used_at = ++uses_;
  if (iterations_.size() > kMostStreams &&
      !(iteration.reader && iteration.reader->is_streaming())) {
    std::map<int64_t, EpochReader*> streaming;
    for (auto& [ignored, other] : iterations_) {
      if (other.reader && other.reader->is_streaming()) streaming[other.used_at] = &*other.reader;
    }
    if (streaming.size() >= kMostStreams) streaming.begin()->second->Stop();
  }
  if (!iteration.reader) {
    iteration.reader.emplace(*session_, stats_, batching(), iteration.start,
                             IndicesFor(iteration.start.epoch));
  }
  return iteration;
}

bool LoaderImpl::Wait(PassId id, Clock::duration longest) {
  EpochReader& reader = Use(id).reader.value();
  const Clock::time_point start = Clock::now();
  const bool ready = reader.Wait(start + longest);
  stats_.CountWait(SecondsSince(start));
  return ready;
}

std::optional<Batch> LoaderImpl::Next(PassId id) {
  Iteration& iteration = Use(id);
  EpochReader& reader = iteration.reader.value();
  std::optional<Batch> batch;
  if (!reader.finished()) {
    const Clock::time_point start = Clock::now();
    batch =
        ValueOrRaise(reader.Take(binding_ ? std::nullopt : std::optional(options_.cuda_stream)));
    stats_.CountWait(SecondsSince(start));
    int64_t bytes = 0;
    for (const Array& array : batch->arrays().first(batch->arrays().size() - 2)) {
      bytes += static_cast<int64_t>(array.bytes);
    }
    stats_.CountBatch(batch->size(), bytes, Clock::now());
  }
  in_loop_ = batch.has_value();
  NoteProgress(id, iteration, batch ? 1 : 0);
  return batch;
}

// The pass has just given so many batches, 0 or 1.
void LoaderImpl::NoteProgress(PassId id, Iteration& iteration, int64_t batches) {
  const EpochReader& reader = iteration.reader.value();
  const uint64_t epoch = iteration.start.epoch;
  // From now on the pass counts, even if it had nothing left to give.
  const bool is_first = !std::exchange(iteration.counted, true);
  if (is_first) {
    iteration.then = {.epoch = epoch + 1};
    if (next_.epoch == epoch) next_ = iteration.then;
  }
  if (iteration.superseded) return;
  if (batches > 0 || is_first || (handover_ && handover_->id == id)) {
    handover_ = {id, epoch, reader.place(batches),
                 reader.finished() ? iteration.then : reader.place(), reader.finished()};
  }
  if (!resumption_ || resumption_->place != iteration.start) return;
  resumption_->samples_left =
      std::min(resumption_->samples_left.value_or(INT64_MAX), reader.samples_left());
  if (reader.finished() || resumption_->place.position == 0) resumption_.reset();
}

void LoaderImpl::Skip(PassId id, int64_t steps) {
  Iteration& iteration = Use(id);
  CF_CHECK(!iteration.counted);
  const EpochPosition place = iteration.reader.value().place(-steps);
  if (resumption_ && resumption_->place == iteration.start) resumption_->place = place;
  iteration.start = place;
  iteration.reader.reset();
}

LoaderImpl::Remaining LoaderImpl::RemainingOf(PassId id) {
  const EpochReader& reader = Use(id).reader.value();
  return {reader.steps_left(), reader.samples_left()};
}

void LoaderImpl::Withhold() {
  if (!handover_) return;
  handover_->after = handover_->before;
  handover_->ends_pass = false;
}

void LoaderImpl::StartEpoch() {
  EndPass(latest_);
  StartPass();
}

std::optional<Batch> LoaderImpl::NextOfLatest() {
  if (!iterations_.contains(latest_)) StartPass();
  return Next(latest_);
}

Steps LoaderImpl::WholeEpoch() {
  return {batching(), LengthOf(in_loop_ && handover_ ? handover_->epoch : current().epoch), 0};
}

int64_t LoaderImpl::size() { return WholeEpoch().count(); }
int64_t LoaderImpl::rows() { return WholeEpoch().rows(); }

std::vector<std::string> LoaderImpl::files() { return ValueOrRaise(session_->Files()); }

std::vector<std::string> LoaderImpl::classes() const {
  return {schema().classes().begin(), schema().classes().end()};
}

v1::Schema LoaderImpl::SchemaWithGrids() const { return ValueOrRaise(session_->SchemaWithGrids()); }

void LoaderImpl::SetEpoch(uint64_t epoch) {
  in_loop_ = false;
  if (resumption_ && !resumption_->samples_left && epoch != resumption_->place.epoch) {
    if (epoch < resumption_->place.epoch && resumption_->place.position > 0) {
      warnings_.push_back(fmt::format(
          "set_epoch({}) discards the state that was loaded, which is {} samples into epoch {}",
          epoch, resumption_->place.position, resumption_->place.epoch));
    }
    resumption_.reset();
  }
  if (epoch != next_.epoch) GoTo({.epoch = epoch});
  for (auto& [id, iteration] : iterations_) {
    if (iteration.counted || iteration.start.epoch == epoch) continue;
    iteration.start = next_;
    iteration.reader.reset();
  }
}

std::string LoaderImpl::SaveState() {
  const EpochPosition place = current();
  return State{place, FingerprintAt(place)}.ToJson();
}

// Null if the loader has them already.
std::unique_ptr<Session> LoaderImpl::SessionAt(const std::string& ids) const {
  Session::Snapshots snapshots = schema().snapshots();
  const std::vector<std::string_view> wanted = Split(ids, ',');
  if (std::ssize(wanted) != snapshots.size()) return nullptr;
  bool differs = false;
  for (int i = 0; i < snapshots.size(); ++i) {
    if (snapshots[i].id() == wanted[i]) continue;
    if (!snapshots[i].is_branch()) {
      Raise(BadArgument("the state is from snapshot {}, and revision {} is snapshot {}",
                        Printable(wanted[i]), Quoted(dataset_.revision), snapshots[i].id()));
    }
    snapshots[i].set_id(std::string(wanted[i]));
    differs = true;
  }
  if (differs && closed_) Raise(BadArgument("the loader is closed"));
  return differs ? OpenSession(snapshots) : nullptr;
}

void LoaderImpl::UseSnapshots(const std::string& ids) {
  CF_CHECK(iterations_.empty());
  if (std::unique_ptr<Session> other = SessionAt(ids)) session_ = std::move(other);
}

void LoaderImpl::LoadState(const std::string& json) {
  const State state = ValueOrRaise(State::FromJson(json));
  const auto ids = state.order.find("snapshot");
  std::unique_ptr<Session> other = ids == state.order.end() ? nullptr : SessionAt(ids->second);
  if (other == nullptr) return Resume(state);
  const auto swap = [&] {
    session_.swap(other);
    ForgetIndices();
  };
  swap();
  try {
    Resume(state);
  } catch (...) {
    swap();
    throw;
  }
  if (!iterations_.empty()) earlier_sessions_.push_back(std::move(other));
}

void LoaderImpl::Resume(const State& state) {
  const int64_t position = state.place.position;
  const std::string differences =
      Differences(state.order, FingerprintAt(state.place), CuttingOptions(options_));
  if (!differences.empty() && position != 0)
    Raise(BadArgument("the state is from another order: {}", differences));
  if (position != 0 && (position < 0 || position > LengthOf(state.place.epoch))) {
    Raise(BadArgument("the state's position is beyond the epoch's {} samples",
                      LengthOf(state.place.epoch)));
  }
  if (!differences.empty()) {
    warnings_.push_back(
        fmt::format("the state is from another order ({}); it is at the start of epoch {}, which "
                    "runs under the present options",
                    differences, state.place.epoch));
  }
  next_ = state.place;
  resumption_ = {state.place};
  handover_.reset();
  in_loop_ = false;
  for (auto& [id, iteration] : iterations_) {
    iteration.superseded = iteration.counted;
    if (iteration.counted) continue;
    iteration.start = next_;
    iteration.reader.reset();
  }
}

Stats LoaderImpl::stats() const {
  StatsCollector collector = stats_;
  for (const auto& [id, iteration] : iterations_) {
    if (iteration.reader) collector.CountPass(iteration.reader->counters());
  }
  Stats stats = collector.stats();
  stats.decoded_on = collector.PlacesOf(schema(), session_->decoded_on());
  return stats;
}

void LoaderImpl::Close() {
  closed_ = true;
  iterations_.clear();
  earlier_sessions_.clear();
  session_->Close();
}

// Settled at first use, since a launcher may be set up after the loader is.
const Batching& LoaderImpl::batching() {
  if (!batching_) {
    static_assert(static_cast<int>(LastBatch::kPad) == static_cast<int>(LastStep::kPad) &&
                  static_cast<int>(LastBatch::kDrop) == static_cast<int>(LastStep::kDrop) &&
                  static_cast<int>(LastBatch::kWrap) == static_cast<int>(LastStep::kWrap));
    Batching settled{.batch_size = options_.batch_size,
                     .last_step = static_cast<LastStep>(options_.last_batch)};
    std::optional<int64_t> rank = options_.rank;
    std::optional<int64_t> world_size = options_.world_size;
    if (detected_ && world_size != 1) {
      rank = rank.value_or(detected_->first);
      world_size = world_size.value_or(detected_->second);
    }
    Raise(SettleRank(rank, world_size, settled));
    if (wraps_last_step_ && settled.world_size > 1 && settled.last_step != LastStep::kDrop)
      settled.last_step = LastStep::kWrap;
    batching_ = settled;
  }
  return *batching_;
}

// Null for all the samples.
std::shared_ptr<const EpochIndices> LoaderImpl::IndicesFor(uint64_t epoch) {
  if (options_.indices_for_epoch && indices_epoch_ != epoch) {
    SetIndices(options_.indices_for_epoch(epoch));
    indices_epoch_ = epoch;
  }
  return indices_;
}

void LoaderImpl::SetIndices(Indices indices) {
  const bool is_first = indices_ == nullptr;
  indices_ = ValueOrRaise(EpochIndices::Of(std::move(indices), schema().samples()));
  if (is_first && indices_->LooksLikeMask(schema().samples())) {
    warnings_.push_back(
        "indices has a 0 or 1 for each sample. As integers they choose only samples 0 and 1, over "
        "and over; for a mask, give them as booleans");
  }
}

int64_t LoaderImpl::LengthOf(uint64_t epoch) {
  return session_->EpochLength(IndicesFor(epoch).get());
}

Fingerprint LoaderImpl::FingerprintAt(EpochPosition place) {
  Fingerprint fingerprint = FingerprintOf(schema());
  if (options_.indices_for_epoch && place.position == 0) {
    // None has been used, and the function may have no answer for an epoch after the last.
    fingerprint["indices"] = "a function of the epoch";
  } else if (const auto indices = IndicesFor(place.epoch)) {
    fingerprint["indices"] = indices->fingerprint;
  }
  return fingerprint;
}

// Passes that are under way go on, and the state comes here once they have finished.
void LoaderImpl::GoTo(EpochPosition place) {
  next_ = place;
  for (auto& [id, iteration] : iterations_) iteration.then = place;
  if (handover_ && handover_->ends_pass) handover_->after = place;
}

}  // namespace chunkfeed::client
