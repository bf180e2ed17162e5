#include "server/pipeline/stream/stream.h"

#include <algorithm>
#include <cmath>

namespace chunkfeed::server {
namespace {

// The window is how many fragments a stream has under way. A small one keeps buffers in the
// CPU's cache, and a large one keeps a disk busy. It grows while the sender has to
// wait, and shrinks while finished fragments queue up.
constexpr int64_t kLeastWindow = 3;
constexpr int64_t kMostWindow = 256;

constexpr size_t kMostMemories = 4096;

absl::Status CheckStream(const Sampling& sampling, const StreamOptions& options,
                         const ChosenSamples* indices) {
  CF_RETURN_IF_ERROR(options.batching.Validate());
  const int64_t length =
      sampling.rule.epoch_size().value_or(indices ? indices->all.size() : sampling.samples);
  if (options.position < 0 || options.position > length) {
    return BadArgument("position must be from 0 to {}, got {}", length, options.position);
  }
  // A batch's lists of shapes lie outside the budget.
  if (constexpr int64_t kLargest = 1 << 20;
      sampling.ragged && options.batching.batch_size > kLargest)
    return BadArgument("a ragged batch may have at most {} samples", kLargest);
  if (options.share && !options.array_offsets.empty())
    return BadArgument("a share cannot come in shared memory");
  if (!options.array_offsets.empty() && options.array_offsets.size() != sampling.outputs.size()) {
    return BadArgument("array_offsets must have one entry for each of {} arrays",
                       sampling.outputs.size());
  }
  return absl::OkStatus();
}

std::shared_ptr<StreamContext> NewContext(Engine& engine, const Storage& storage, Sampling sampling,
                                          const StreamOptions& options,
                                          const ChosenSamples* indices) {
  StreamContext::Options own = {options.batching.rank, options.epoch, options.early};
  if (indices) own.indices = &indices->all;
  if (!sampling.ragged) own.share = options.share;
  return std::make_shared<StreamContext>(engine, storage, std::move(sampling), std::move(own));
}

}  // namespace

absl::StatusOr<std::shared_ptr<Stream>> Stream::Open(Engine& engine, const Storage& storage,
                                                     Sampling sampling, StreamOptions options) {
  CF_ASSIGN_OR_RETURN(std::shared_ptr<const ChosenSamples> indices,
                      Within(sampling.dataset.name,
                             engine.indices.Settle(sampling, std::exchange(options.indices, {}))));
  CF_RETURN_IF_ERROR(Within(sampling.dataset.name, CheckStream(sampling, options, indices.get())));
  for (Usage& usage : sampling.usages) {
    if (options.share && !sampling.ragged)
      usage.working_chunks =
          static_cast<int64_t>(std::ceil(Real(usage.working_chunks) * options.share->part()));
  }
  // Tasks hold the inner pointer, so the caller's can end before them.
  const bool loads_first_group = options.early && options.position == 0;
  const std::shared_ptr<Stream> stream(
      new Stream(engine, storage, std::move(sampling), std::move(options), std::move(indices)));
  if (loads_first_group) stream->prefetcher_.LoadFirstGroup();
  if (loads_first_group && stream->reads_ahead_) stream->Credit(0);
  return std::shared_ptr<Stream>(stream.get(), [stream](Stream*) { stream->Cancel(); });
}

Stream::Stream(Engine& engine, const Storage& storage, Sampling sampling, StreamOptions options,
               std::shared_ptr<const ChosenSamples> indices)
    : context_(NewContext(engine, storage, std::move(sampling), options, indices.get())),
      indices_(std::move(indices)),
      order_(context_->sampling.rule, options.epoch,
             indices_ ? std::span(indices_->by_source) : std::span<const ListedSource>()),
      steps_(options.batching, order_.length(), options.position),
      batch_size_(options.batching.batch_size),
      array_offsets_(std::move(options.array_offsets)),
      reads_ahead_(context_->reader().snapshot().is_remote() && !context_->plan->rereads_chunks),
      planner_(order_, steps_, context_->share ? &*context_->share : nullptr,
               context_->packed_rows ? context_->packed_rows->record_bytes() : 0),
      prefetcher_(context_, order_),
      // Fragments in a client's memory have no buffers to keep warm.
      least_window_(kLeastWindow +
                    (array_offsets_.empty() ? 0 : 4 * static_cast<int64_t>(engine.limits.threads))),
      window_fragments_(least_window_ + static_cast<int64_t>(engine.limits.threads)) {
  planner_.Use(context_->plan);
  if (context_->sampling.ragged) {
    ragged_planner_.emplace(context_, std::move(options.sampling), order_, steps_,
                            std::move(options.share), options.batching.rank);
  }
}

void Stream::Credit(int64_t batches) {
  const MutexLock lock(mutex_);
  credited_rows_ = std::max(credited_rows_, steps_.RowsBefore(std::max<int64_t>(batches, 0)));
  changed_.notify_all();
  Wake();
}

absl::Status Stream::CreditInto(std::span<const std::shared_ptr<BatchMemory>> memories) {
  const bool ragged = sampling().ragged;
  if (array_offsets_.empty() && !ragged)
    return BadArgument("regions need shared_memory in `start`");
  const MutexLock lock(mutex_);
  for (const std::shared_ptr<BatchMemory>& memory : memories) {
    if (credited_rows_ == steps_.rows()) break;
    const int64_t batch = credited_rows_ / batch_size_;
    const int64_t rows = steps_.RowsIn(batch);
    // The bound keeps a client from filling the table. Beyond it, batches go in frames.
    // So do ragged ones, for a client that expects them at its own offsets.
    if (memory != nullptr && memories_.size() < kMostMemories && ragged == array_offsets_.empty()) {
      for (size_t i = 0; i < array_offsets_.size(); ++i) {
        const int64_t offset = array_offsets_[i];
        const int64_t size = std::ssize(memory->bytes);
        if (offset < 0 || offset > size ||
            sampling().outputs[i].sample_bytes() > (size - offset) / rows) {
          return BadArgument("batch {} does not fit in its region of {} bytes", batch, size);
        }
      }
      ++memory->uses;
      memories_[batch] = memory;
    }
    credited_rows_ += rows;
  }
  changed_.notify_all();
  Wake();
  return absl::OkStatus();
}

// Reading far ahead takes another copy, and spills the CPU's cache. That pays only while chunks
// come by request, so a stream that gets nearly all of them from the disk cache reads as from a
// disk.
bool Stream::HidesLatency() const {
  const RequestCounters& remote = *context_->counters().remote;
  return reads_ahead_ && 64 * remote.requests >= remote.disk_cache_hits;
}

// A stream holds at most a quarter of what the others leave, or else one fragment, so that clients
// that have stopped reading take little between them.
bool Stream::CanPlan() const {
  if (failed_ || planned_rows_ >= (HidesLatency() ? steps_.rows() : credited_rows_)) return false;
  // What is read past the credit takes one more copy, so that waits until little else is under way.
  const int64_t held = held_cost_ + (planned_rows_ >= credited_rows_ ? held_uncharged_bytes_ : 0);
  return held_fragments_ == 0 ||
         (held_fragments_ < window_fragments_ && 3 * held < context_->engine.fragments.available());
}

void Stream::Wake() {
  if (planning_ || !CanPlan()) return;
  planning_ = true;
  context_->engine.workers.Post([self = shared_from_this()] { self->PlanFragments(); });
}

std::shared_ptr<BatchMemory> Stream::MemoryFor(int64_t batch, const BatchPlan& plan) const {
  const auto found = memories_.find(batch);
  if (found == memories_.end() ||
      (plan.ragged && plan.ragged->bytes > std::ssize(found->second->bytes)))
    return nullptr;
  return found->second;
}

std::span<const int64_t> Stream::ArrayOffsets(const BatchPlan& plan) const {
  return plan.ragged ? plan.ragged->array_offsets : array_offsets_;
}

// Nothing if a ragged batch's shapes are not known yet. Planning then resumes when they are.
std::optional<absl::StatusOr<FragmentPlan>> Stream::NextPlan() {
  const int64_t row = planner_.row();
  const int64_t batch = row / batch_size_;
  const int64_t batch_end = steps_.RowsBefore(batch + 1);
  std::shared_ptr<const BatchPlan> plan = context_->plan;
  if (ragged_planner_) {
    if (!ragged_planner_->IsOurs(batch)) return planner_.SkipTo(batch_end);
    const std::optional<RaggedPlanner::Plan> ragged =
        ragged_planner_->PlanOf(batch, [self = shared_from_this()] { self->PlanFragments(); });
    if (!ragged) return std::nullopt;
    if (!ragged->ok()) return ragged->status();
    planner_.Use(plan = **ragged);
  }
  int64_t row_limit = batch_end;
  std::shared_ptr<BatchMemory> memory;
  {
    const MutexLock lock(mutex_);
    memory = MemoryFor(batch, *plan);
    // A fragment spans batches only if they are alike, have credit, and have no memory of their
    // own.
    if (!ragged_planner_ && row < credited_rows_) {
      const auto next = memories_.lower_bound(batch);
      row_limit = next == memories_.end() ? credited_rows_
                                          : std::max(steps_.RowsBefore(next->first), batch_end);
    }
  }
  FragmentPlan fragment_plan = planner_.Next(row_limit, std::move(memory));
  // Those bytes take none of the daemon's memory, and hiding a late reply takes many fragments.
  if (reads_ahead_ && fragment_plan.memory != nullptr && !plan->demand.splits_samples)
    fragment_plan.uncharged_bytes = (fragment_plan.rows_done - row) * plan->costs.sample_bytes();
  fragment_plan.cost -= fragment_plan.uncharged_bytes;
  fragment_plan.array_offsets = ArrayOffsets(*plan);
  fragment_plan.row_in_batch = fragment_plan.first_row % batch_size_;
  fragment_plan.ends_batch = planner_.row() == batch_end;
  prefetcher_.After(fragment_plan);
  return fragment_plan;
}

void Stream::PlanFragments() {
  Engine& engine = context_->engine;
  for (bool more = true; more;) {
    const int64_t first_row = planner_.row();
    Quota::Permit read_ahead;
    if (const MutexLock lock(mutex_); first_row >= credited_rows_) {
      read_ahead = engine.read_ahead.TryTake(context_->plan->costs.most());
      planning_ = read_ahead != nullptr;
      if (!planning_) return;
    }
    std::optional<absl::StatusOr<FragmentPlan>> next = NextPlan();
    if (!next) return;
    if (!next->ok()) {
      const MutexLock lock(mutex_);
      if (!context_->cancelled())
        slots_.push_back({.first_row = first_row, .result = next->status()});
      failed_ = true;
      return changed_.notify_all();
    }
    FragmentPlan fragment_plan = **std::move(next);
    const int64_t cost = fragment_plan.cost = MemoryPool::Charge(fragment_plan.cost);
    if (read_ahead != nullptr) Quota::Shrink(read_ahead, cost);
    int64_t number = 0;
    {
      const MutexLock lock(mutex_);
      number = first_slot_ + std::ssize(slots_);
      slots_.push_back({first_row, fragment_plan.batch, fragment_plan.next, std::move(read_ahead)});
      if (slots_.size() == 1) {
        wanted_since_ = Clock::now();
        changed_.notify_all();
      }
      planned_rows_ = planner_.row();
      held_cost_ += cost;
      held_uncharged_bytes_ += fragment_plan.uncharged_bytes;
      ++held_fragments_;
    }
    // In order, or later fragments could take the room that the next to be sent waits for.
    engine.fragments.Take(
        cost, {},
        [self = shared_from_this(), number,
         fragment_plan = std::move(fragment_plan)](Quota::Permit permit) mutable {
          self->context_->engine.workers.Post([self, number,
                                               fragment_plan = std::move(fragment_plan),
                                               permit = std::move(permit)]() mutable {
            self->Assemble(number, std::move(fragment_plan), std::move(permit));
          });
        });
    const MutexLock lock(mutex_);
    more = planning_ = CanPlan();
  }
}

void Stream::Assemble(int64_t number, FragmentPlan fragment_plan, Quota::Permit permit) {
  if (context_->cancelled()) return;
  fragment_plan.DrawSamples();
  const int64_t cost = fragment_plan.cost;
  const int64_t uncharged = fragment_plan.uncharged_bytes;
  auto done = [self = shared_from_this(), number, cost, uncharged,
               permit = std::move(permit)](absl::StatusOr<Fragment> fragment) mutable {
    absl::StatusOr<std::shared_ptr<const Fragment>> result = absl::UnknownError("");
    if (fragment.ok()) {
      auto release = [self, cost, uncharged,
                      permit = std::move(permit)](const Fragment* sent) mutable {
        delete sent;
        permit.reset();
        self->Release(cost, uncharged);
      };
      result =
          std::shared_ptr<const Fragment>(new Fragment(*std::move(fragment)), std::move(release));
    } else {
      permit.reset();
      result = fragment.status();
    }
    const MutexLock lock(self->mutex_);
    if (self->context_->cancelled()) return;
    self->failed_ = self->failed_ || !result.ok();
    self->slots_[number - self->first_slot_].result = std::move(result);
    if (self->IsWorthWaking()) self->changed_.notify_all();
  };
  AssembleFragment(context_, order_, std::move(fragment_plan), std::move(done));
}

// Fragments in a client's memory need no sending, and a wake for each costs a tenth of its copy.
bool Stream::IsWorthWaking() const {
  constexpr size_t kFragmentsAWake = 4;
  for (size_t i = 0; i < std::min(slots_.size(), kFragmentsAWake); ++i) {
    const auto& result = slots_[i].result;
    if (!result) return false;
    if (!result->ok() || (**result)->memory == nullptr || (**result)->ends_batch) return true;
  }
  return true;
}

void Stream::Release(int64_t cost, int64_t uncharged_bytes) {
  const MutexLock lock(mutex_);
  held_cost_ -= cost;
  held_uncharged_bytes_ -= uncharged_bytes;
  --held_fragments_;
  Wake();
}

bool Stream::IsNextCredited() const {
  return (slots_.empty() ? planned_rows_ : slots_.front().first_row) < credited_rows_;
}

absl::StatusOr<std::shared_ptr<const Fragment>> Stream::Next(Clock::time_point deadline) {
  CF_ASSIGN_OR_RETURN(std::optional<Slot> slot, AwaitSlot(deadline));
  if (!slot) return nullptr;
  slot->read_ahead.reset();
  const std::shared_ptr<const Fragment>& fragment = *slot->result.value();
  const int64_t batch = slot->first_row / batch_size_;
  std::shared_ptr<BatchMemory> memory;
  {
    const MutexLock lock(mutex_);
    if (fragment->memory == nullptr && !fragment->segments.empty())
      memory = MemoryFor(batch, *slot->batch);
    memories_.erase(memories_.begin(),
                    memories_.lower_bound(fragment->ends_batch ? batch + 1 : batch));
  }
  if (memory == nullptr) return fragment;
  // It was read before its batch had credit.
  return std::make_shared<Fragment>(
      fragment->CopyTo(memory, ArrayOffsets(*slot->batch), steps_.RowsBefore(batch)));
}

absl::StatusOr<std::optional<Stream::Slot>> Stream::AwaitSlot(Clock::time_point deadline) {
  MutexLock lock(mutex_);
  bool waited = false;
  while (slots_.empty() || !slots_.front().result.has_value() || !IsNextCredited()) {
    if (context_->cancelled()) return absl::CancelledError("the stream was cancelled");
    const bool assembling = IsNextCredited() && (!slots_.empty() || ragged_planner_);
    if (assembling && !waited && held_fragments_ >= window_fragments_) {
      window_fragments_ =
          std::min(window_fragments_ + window_fragments_ / 2, least_window_ + kMostWindow);
      Wake();
    }
    waited = true;
    // In steps, each a sample of what the workers are doing. They lengthen, or hundreds of
    // waiting streams would take the cores from the workers that they wait for.
    const Clock::time_point start = Clock::now();
    if (start >= deadline) return std::nullopt;
    const Clock::duration step = std::chrono::milliseconds(2) + (start - wanted_since_) / 4;
    // Asked first, since the worker that ends a step is always busy.
    const bool busy = assembling && context_->engine.workers.busy();
    lock.WaitUntil(changed_, assembling ? std::min(deadline, start + step) : deadline);
    if (assembling) (busy ? worker_wait_seconds_ : disk_wait_seconds_) += SecondsSince(start);
  }
  if (!slots_.front().result->ok()) return slots_.front().result->status();
  // On remote storage the window is what hides the latency, and trying a smaller one would stall.
  if (!HidesLatency() && !waited && slots_.size() > 1 && slots_[1].result) {
    window_fragments_ = std::max(window_fragments_ - 1, least_window_);
  }
  Slot slot = std::move(slots_.front());
  slots_.pop_front();
  ++first_slot_;
  wanted_since_ = Clock::now();
  context_->engine.cache.Advance(context_->pins, slot.next);
  return slot;
}

bool Stream::finished() const {
  const MutexLock lock(mutex_);
  return !failed_ && slots_.empty() && planned_rows_ == steps_.rows();
}

bool Stream::out_of_credit() const {
  const MutexLock lock(mutex_);
  return !context_->cancelled() && !IsNextCredited();
}

std::future<bool> Stream::BeginEpoch(const Storage& storage, int64_t time_ns) {
  std::future<bool> unchanged = context_->reader().snapshot().BeginEpoch(storage, time_ns);
  const MutexLock lock(mutex_);
  // Growing the window anew would take a round trip for each step, in every epoch.
  if (reads_ahead_) window_fragments_ = least_window_ + kMostWindow;
  Wake();
  return unchanged;
}

bool Stream::IsSoundFor(const Sampling& fresh) const {
  const auto same = [](const Field& a, const Field& b) {
    return a.name == b.name && a.identity == b.identity && a.folder == b.folder &&
           a.packing == b.packing && a.dimensions == b.dimensions;
  };
  if (fresh.fingerprint != sampling().fingerprint ||
      !std::ranges::equal(sampling().dataset.fields, fresh.dataset.fields, same))
    return false;
  const MutexLock lock(mutex_);
  return !failed_;
}

void Stream::Cancel() {
  std::deque<Slot> dropped;  // after the lock, which releasing a fragment takes
  const MutexLock lock(mutex_);
  context_->Cancel();
  failed_ = true;
  dropped.swap(slots_);
  changed_.notify_all();
}

StreamCounters Stream::counters() const {
  const ReadCounters& read = context_->counters();
  const double reading = read.read_seconds;
  const double working = reading + read.decode_seconds;
  const double share_reading = reading / std::max(working, 1e-9);
  const MutexLock lock(mutex_);
  // Workers that take the sender's core slow it down without ever making it wait.
  const double worker_seconds = std::max(
      worker_wait_seconds_, working / static_cast<double>(context_->engine.limits.threads));
  return {.bytes_read = read.bytes_read,
          .chunks_decoded = read.chunks_decoded,
          .chunks_needed = read.chunks_needed,
          .disk_seconds = disk_wait_seconds_ + worker_seconds * share_reading,
          .decode_seconds = worker_seconds * (1 - share_reading),
          .worker_read_seconds = reading,
          .worker_decode_seconds = working - reading,
          .disk_wait_seconds = disk_wait_seconds_,
          .remote = read.remote};
}

}  // namespace chunkfeed::server
