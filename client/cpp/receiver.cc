#include "client/cpp/receiver.h"

#include "client/cpp/batch_contents.h"
#include "client/cpp/forks.h"
#include "common/size.h"

namespace chunkfeed::client {
namespace {

// From this size, a batch would only push the frames still to be copied out of the cache.
constexpr int64_t kColdCopyBytes = 16 * kKiB;

}  // namespace

Receiver::Receiver(std::unique_ptr<Call> call, Plan plan)
    : call_(std::move(call)), plan_(std::move(plan)) {
  thread_ = std::thread([this] {
    pthread_setname_np(pthread_self(), "cf-receiver");
    absl::Status status = Receive();
    if (!status.ok()) call_->Cancel();
    const MutexLock lock(mutex_);
    failure_ = std::move(status);
    changed_.notify_one();
  });
}

Receiver::~Receiver() {
  call_->Cancel();
  thread_.join();
}

std::optional<absl::Status> Receiver::Wait(Clock::time_point deadline) {
  MutexLock lock(mutex_);
  while ((ready_.empty() || !confirmed_) && failure_.ok()) {
    if (!lock.WaitUntil(changed_, deadline)) return std::nullopt;
  }
  return ready_.empty() || !confirmed_ ? failure_ : absl::OkStatus();
}

absl::StatusOr<Batch> Receiver::Take(void* cuda_stream) {
  std::shared_ptr<const Layout> layout;
  std::shared_ptr<Slot> slot;
  {
    MutexLock lock(mutex_);
    while (ready_.empty() && failure_.ok()) lock.Wait(changed_);
    if (ready_.empty()) return failure_;
    layout = std::move(ready_.front().layout);
    slot = std::move(ready_.front().slot);
    ready_.pop_front();
  }
  CF_RETURN_IF_ERROR(slot->UseOn(cuda_stream));
  const int64_t rows = plan_.steps.RowsIn(taken_++);
  CF_RETURN_IF_ERROR(Allow(taken_ + plan_.prefetch));
  slot->forks_when_handed_over = ForkCount();
  return Batch(std::make_shared<Batch::Contents>(std::move(layout), std::move(slot), rows));
}

// Credit goes a quarter of the window at a time, so that small batches share frames.
absl::Status Receiver::Allow(int64_t batches) {
  const bool due = credit_ < plan_.steps.count() && 4 * (batches - credit_) >= plan_.prefetch;
  return due ? Grant(batches) : absl::OkStatus();
}

absl::Status Receiver::Begin() {
  {
    const MutexLock lock(mutex_);
    CF_RETURN_IF_ERROR(failure_);
  }
  call_->Confirm();
  return Allow(plan_.prefetch);
}

PassCounters Receiver::counters() const {
  const MutexLock lock(mutex_);
  return counters_;
}

absl::Status Receiver::Grant(int64_t credit) {
  credit = std::min(credit, plan_.steps.count());
  if (plan_.slots->link() == nullptr) {
    call_->Credit(credit_ = credit);
    return absl::OkStatus();
  }
  std::vector<uint64_t> regions;
  for (int64_t batch = credit_; batch < credit; ++batch) {
    CF_ASSIGN_OR_RETURN(std::shared_ptr<Slot> slot, NewSlot(*plan_.layout));
    slot->daemon_may_write = true;
    regions.push_back(slot->region());
    const MutexLock lock(mutex_);
    granted_[batch] = std::move(slot);
  }
  credit_ = credit;
  call_->CreditRegions(regions);
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<Slot>> Receiver::NewSlot(const Layout& layout) {
  const Clock::time_point start = Clock::now();
  CF_ASSIGN_OR_RETURN(std::shared_ptr<Slot> slot, plan_.slots->Take(layout.slot_bytes));
  if (slot->device() != nullptr) slot_wait_seconds_ += SecondsSince(start);
  return slot;
}

// Once for each batch that has credit.
absl::StatusOr<std::shared_ptr<Slot>> Receiver::SlotOf(int64_t batch, const Layout& layout) {
  if (plan_.slots->link() == nullptr) return NewSlot(layout);
  const MutexLock lock(mutex_);
  return std::move(granted_.extract(batch).mapped());
}

absl::StatusOr<std::shared_ptr<const Layout>> Receiver::LayoutOf(
    const v1::StreamResponse& head) const {
  if (!plan_.schema.ragged() || head.segments().empty()) return plan_.layout;
  const auto stray = [] { return Damaged("the daemon sent shapes that do not fit the stream"); };
  if (head.sample_shapes_size() != plan_.schema.arrays_size()) return stray();
  v1::Schema own;
  for (int i = 0; i < head.sample_shapes_size(); ++i) {
    v1::Schema::Array& array = *own.add_arrays() = plan_.schema.arrays(i);
    if (array.sample_shape_size() != head.sample_shapes(i).values_size()) return stray();
    *array.mutable_sample_shape() = head.sample_shapes(i).values();
  }
  CF_ASSIGN_OR_RETURN(Layout layout, Layout::Of(own, plan_.layout->rows));
  const auto begun = filling_.find(head.segments(0).row() / layout.rows);
  if (begun == filling_.end()) return std::make_shared<const Layout>(std::move(layout));
  if (*begun->second.layout != layout) return stray();
  return begun->second.layout;
}

absl::Status Receiver::Receive() {
  if (!plan_.early) CF_RETURN_IF_ERROR(Grant(plan_.prefetch));
  CF_ASSIGN_OR_RETURN(const v1::StreamResponse::Header header,
                      ReadHeader(*call_, plan_.dataset, plan_.schema));
  if (header.rows() != plan_.steps.rows() || header.batches() != plan_.steps.count()) {
    return Damaged("the daemon plans {} samples, not {}", header.rows(), plan_.steps.rows());
  }
  {
    const MutexLock lock(mutex_);
    counters_.reader = header.reader();
    counters_.opened_ns = header.opened_ns();
  }
  while (true) {
    CF_ASSIGN_OR_RETURN(Call::Message * message, call_->Read(received_));
    if (message == nullptr) break;
    CF_ASSIGN_OR_RETURN(const std::shared_ptr<const Layout> layout, LayoutOf(message->head));
    CF_RETURN_IF_ERROR(ForEachArrival(*message, *layout, plan_.steps.RowsBefore(credit_),
                                      [&](Arrival arrival) { return Land(layout, arrival); }));
    Publish(message->head);
  }
  if (received_ == plan_.steps.count() && confirmed_) return absl::OkStatus();
  return Damaged("the daemon ended the stream after {} of {} batches", received_.load(),
                 plan_.steps.count());
}

absl::Status Receiver::Land(const std::shared_ptr<const Layout>& layout, Arrival arrival) {
  const auto twice = [] { return Damaged("the daemon sent some bytes twice"); };
  if (arrival.batch < received_) return twice();
  Filling& filling = filling_[arrival.batch];
  if (filling.slot == nullptr) {
    filling.layout = layout;
    CF_ASSIGN_OR_RETURN(filling.slot, SlotOf(arrival.batch, *layout));
    filling.missing_bytes = plan_.steps.RowsIn(arrival.batch) * layout->sample_bytes;
  }
  if (filling.layout != layout) return Damaged("the daemon gave a batch two shapes");
  const int64_t offset = layout->arrays[arrival.array].offset + arrival.offset;
  const int64_t bytes = arrival.length;
  if (bytes > filling.missing_bytes) return twice();
  if (arrival.bytes) {
    const MutableBytes target(filling.slot->host() + offset, bytes);
    bytes >= kColdCopyBytes ? arrival.bytes->CopyToCold(target) : arrival.bytes->CopyTo(target);
  } else if (filling.slot->region() == 0) {
    return Damaged("the daemon reports bytes in memory that it does not have");
  } else {
    shared_bytes_ += bytes;
  }
  CF_RETURN_IF_ERROR(filling.slot->Landed(offset, bytes));
  filling.missing_bytes -= bytes;
  if (filling.missing_bytes > 0) return absl::OkStatus();
  filling.slot->daemon_may_write = false;
  return filling.slot->Seal();
}

void Receiver::Publish(const v1::StreamResponse& head) {
  const int64_t before = received_;
  {
    const MutexLock lock(mutex_);
    counters_.daemon = head.counters();
    counters_.gpu_wait_seconds = slot_wait_seconds_;
    counters_.shared_bytes = shared_bytes_;
    if (head.has_confirmed_ns()) {
      counters_.opened_ns = head.confirmed_ns();
      confirmed_ = true;
    }
    for (auto next = filling_.begin();
         next != filling_.end() && next->first == received_ && next->second.missing_bytes == 0;
         next = filling_.erase(next), ++received_) {
      ready_.push_back(std::move(next->second));
    }
  }
  if (received_ > before || head.has_confirmed_ns()) changed_.notify_one();
}

}  // namespace chunkfeed::client
