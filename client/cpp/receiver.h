#pragma once

#include <deque>
#include <map>
#include <memory>
#include <thread>

#include "chunkfeed/batch.h"
#include "client/cpp/segments.h"
#include "client/cpp/slot.h"
#include "common/steps.h"

namespace chunkfeed::client {

// What one pass cost the daemon and the receiver.
struct PassCounters {
  v1::StreamResponse::Counters daemon;
  double gpu_wait_seconds = 0;
  std::string reader;
  std::optional<int64_t> opened_ns;  // once the header has come
  int64_t shared_bytes = 0;
};

// Receives one stream on a thread of its own, and copies its frames into slots, unless the
// pool has a memory link and the daemon writes there itself. It keeps
// the daemon's credit `prefetch` batches ahead of the consumer.
//
// One consumer may call it. Destroying it cancels the stream.
class Receiver {
 public:
  struct Plan {
    std::string dataset;
    const v1::Schema& schema;  // it must outlive the receiver
    Steps steps;
    std::shared_ptr<const Layout> layout;  // for the first batch, which is the largest
    std::shared_ptr<SlotPool> slots;
    int64_t prefetch;
    bool early = false;  // its epoch has yet to begin
  };

  Receiver(std::unique_ptr<Call> call, Plan plan);
  ~Receiver();

  // An early one has no credit but what it is allowed, and gives no batch until it has been
  // begun and the daemon has confirmed it.
  absl::Status Allow(int64_t batches);
  absl::Status Begin();
  bool confirmed() const { return confirmed_; }

  bool has_all() const { return received_ == plan_.steps.count(); }
  int64_t prefetch() const { return plan_.prefetch; }

  // Whether Take would return at once, with a batch or with this error.
  std::optional<absl::Status> Wait(Clock::time_point deadline);

  // Waits for the next batch, of which there must be one. Whole batches come before an error.
  // Do not call it again after one.
  absl::StatusOr<Batch> Take(void* cuda_stream);

  PassCounters counters() const;

 private:
  struct Filling {
    std::shared_ptr<const Layout> layout;
    std::shared_ptr<Slot> slot;
    int64_t missing_bytes;
  };

  absl::Status Grant(int64_t credit);
  absl::StatusOr<std::shared_ptr<Slot>> NewSlot(const Layout& layout);
  absl::StatusOr<std::shared_ptr<Slot>> SlotOf(int64_t batch, const Layout& layout);
  absl::StatusOr<std::shared_ptr<const Layout>> LayoutOf(const v1::StreamResponse& head) const;
  absl::Status Receive();
  absl::Status Land(const std::shared_ptr<const Layout>& layout, Arrival arrival);
  void Publish(const v1::StreamResponse& head);

  const std::unique_ptr<Call> call_;
  const Plan plan_;
  std::atomic<bool> confirmed_ = !plan_.early;
  std::atomic<int64_t> credit_ = 0;
  std::atomic<double> slot_wait_seconds_ = 0;
  int64_t taken_ = 0;  // the consumer's

  // The receiving thread's.
  std::map<int64_t, Filling> filling_;
  std::atomic<int64_t> received_ = 0;
  int64_t shared_bytes_ = 0;

  mutable Mutex mutex_;
  std::condition_variable changed_;
  std::map<int64_t, std::shared_ptr<Slot>> granted_ ABSL_GUARDED_BY(mutex_);  // by batch
  std::deque<Filling> ready_ ABSL_GUARDED_BY(mutex_);
  absl::Status failure_ ABSL_GUARDED_BY(mutex_);
  PassCounters counters_ ABSL_GUARDED_BY(mutex_);

  std::thread thread_;
};

}  // namespace chunkfeed::client
