// A Stream RPC over gRPC.

#include <grpcpp/alarm.h>

#include <bit>

#include "client/cpp/rpc/channel.h"

namespace chunkfeed::client {
namespace {

constexpr size_t kIndicesPerMessage = 262'144;

// The reading thread does gRPC's polling, so it copies bytes that its own core has just received.
class GrpcCall final : public Call {
 public:
  GrpcCall(const Connection::Channel& channel, v1::StreamRequest::Start start,
           const SampleNumbers& indices)
      : channel_(channel),
        sends_mask_(start.has_mask_samples()),
        start_(std::move(start)),
        indices_(indices.listed),
        mask_(indices.mask) {
    Begin(kProgressKey, "1");
  }
  GrpcCall(const Connection::Channel& channel, const std::string& attach_key) : channel_(channel) {
    Begin(kAttachKey, attach_key);
  }

  ~GrpcCall() override {
    context_.TryCancel();
    if (!finished_) Finish().IgnoreError();
    Drain(queue_);
  }

  absl::StatusOr<Message*> Read(int64_t batches_received) override {
    slices_.clear();
    grpc::ByteBuffer buffer;
    stream_->Read(&buffer, &buffer);
    if (!Await(&buffer, batches_received)) {
      CF_RETURN_IF_ERROR(Finish());
      return nullptr;
    }
    if (buffer.Length() > 0 && !buffer.Dump(&slices_).ok())
      return Damaged("a frame cannot be read");
    views_.clear();
    for (const grpc::Slice& slice : slices_)
      views_.push_back(std::as_bytes(std::span(slice.begin(), slice.size())));
    CF_ASSIGN_OR_RETURN(const Frame frame,
                        Within(channel_.Name(), SplitFrame(ScatteredBytes(views_))));
    if (!message_.head.ParseFromString(frame.head))
      return Damaged("{} sent a malformed frame", channel_.Name());
    message_.payload = frame.payload;
    if (message_.head.has_confirmed_ns()) awaits_confirmation_ = false;
    return &message_;
  }

  void Credit(int64_t batches) override {
    const MutexLock lock(mutex_);
    credit_ = batches;
    credited_at_ = Clock::now();
    WriteSoon();
  }

  void CreditRegions(std::span<const uint64_t> regions) override {
    const MutexLock lock(mutex_);
    regions_.insert(regions_.end(), regions.begin(), regions.end());
    credit_sent_ = credit_ += std::ssize(regions);
    credited_at_ = Clock::now();
    WriteSoon();
  }

  void NoteReceived(int64_t batches) override {
    const MutexLock lock(mutex_);
    noted_batches_ = std::max(noted_batches_, batches);
    noted_at_ = Clock::now();
  }

  void Confirm() override {
    const MutexLock lock(mutex_);
    awaits_confirmation_ = owes_confirm_ = true;
    credited_at_ = Clock::now();
    WriteNext();
  }

  void Cancel() override { context_.TryCancel(); }

 private:
  void Begin(const char* key, const std::string& value) {
    context_.AddMetadata(key, value);
    stream_ = channel_.NewCall("Stream", context_, queue_);
    stream_->StartCall(&writing_);
  }

  // An older daemon gets the mask's samples.
  void AddMask(v1::StreamRequest::Indices& indices) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const size_t end =
        std::min(mask_.size(), words_sent_ + kIndicesPerMessage / (sends_mask_ ? 1 : 64));
    for (; words_sent_ < end; ++words_sent_) {
      if (sends_mask_) indices.add_mask(mask_[words_sent_]);
      for (uint64_t bits = mask_[words_sent_]; !sends_mask_ && bits != 0; bits &= bits - 1)
        indices.add_samples(static_cast<int64_t>(64 * words_sent_) + std::countr_zero(bits));
    }
  }

  // Runs the queue until `wanted` completes, and returns whether it succeeded.
  bool Await(const void* wanted, int64_t batches_received) {
    Clock::time_point since = Clock::now();
    while (true) {
      if (Clock::now() - asked_at_ > kInterruptTick && !finished_) {
        asked_at_ = Clock::now();
        GiveUp(InterruptScope::Check());
      }
      void* tag = nullptr;
      bool ok = false;
      const Clock::time_point start = Clock::now();
      const bool got =
          queue_.AsyncNext(&tag, &ok, std::chrono::system_clock::now() + 2 * kInterruptTick) ==
          grpc::CompletionQueue::GOT_EVENT;
      if (tag == wanted && got) return ok;
      // Waking very late means that this process stood still, not the daemon.
      if (got || SecondsSince(start) > 1) since = Clock::now();
      const MutexLock lock(mutex_);
      if (got) {
        if (tag == &wakeup_) {
          waking_ = false;
        } else {
          writing_ = !ok;  // after a failure, for good
        }
        WriteNext();
      } else if ((std::max(batches_received, noted_batches_) < credit_ || awaits_confirmation_) &&
                 SecondsSince(std::max({since, credited_at_, noted_at_})) >=
                     channel_.server.timeout_seconds) {
        GiveUp(channel_.Stalled());
      }
    }
  }

  void GiveUp(const absl::Status& reason) {
    given_up_.Update(reason);
    if (!reason.ok()) context_.TryCancel();
  }

  // Leaves the write to the reading thread, since a trainer waits for whoever gives credit.
  void WriteSoon() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (writing_ || finished_ || std::exchange(waking_, true)) return;
    wakeup_.Set(&queue_, gpr_inf_past(GPR_CLOCK_MONOTONIC), &wakeup_);
  }

  // gRPC takes one write at a time. Credits that pile up meanwhile go as one.
  void WriteNext() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (writing_ || finished_) return;
    v1::StreamRequest request;
    if (start_) {
      *request.mutable_start() = *start_;
      start_.reset();
    } else if (!indices_.empty()) {
      const auto some = indices_.first(std::min(indices_.size(), kIndicesPerMessage));
      request.mutable_indices()->mutable_samples()->Add(some.begin(), some.end());
      indices_ = indices_.subspan(some.size());
    } else if (words_sent_ < mask_.size()) {
      AddMask(*request.mutable_indices());
    } else if (!regions_.empty()) {
      request.mutable_credit_regions()->mutable_regions()->Add(regions_.begin(), regions_.end());
      regions_.clear();
    } else if (credit_ > credit_sent_) {
      request.set_credit(credit_sent_ = credit_);
    } else if (std::exchange(owes_confirm_, false)) {
      request.set_confirm(true);
    } else {
      return;
    }
    const grpc::Slice slice(request.SerializeAsString());
    writing_ = true;
    stream_->Write(grpc::ByteBuffer(&slice, 1), &writing_);
  }

  absl::Status Finish() {
    {
      const MutexLock lock(mutex_);
      finished_ = true;
    }
    grpc::Status status;
    stream_->Finish(&status, &status);
    Await(&status, 0);
    CF_RETURN_IF_ERROR(given_up_);
    return status.ok() ? absl::OkStatus() : channel_.Explain(status);
  }

  const Connection::Channel& channel_;
  const bool sends_mask_ = false;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
  std::vector<grpc::Slice> slices_;
  std::vector<Bytes> views_;
  Message message_;
  absl::Status given_up_;
  Clock::time_point asked_at_ = Clock::now();  // about an interrupt

  std::atomic<bool> awaits_confirmation_ = false;

  Mutex mutex_;
  grpc::Alarm wakeup_;
  bool waking_ ABSL_GUARDED_BY(mutex_) = false;
  bool owes_confirm_ ABSL_GUARDED_BY(mutex_) = false;
  bool writing_ = true;    // also the tag of a write
  bool finished_ = false;  // the reading thread sets it, under the lock
  std::optional<v1::StreamRequest::Start> start_ ABSL_GUARDED_BY(mutex_);
  std::span<const int64_t> indices_ ABSL_GUARDED_BY(mutex_);
  const std::span<const uint64_t> mask_;
  size_t words_sent_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t noted_batches_ ABSL_GUARDED_BY(mutex_) = 0;
  Clock::time_point noted_at_ ABSL_GUARDED_BY(mutex_);
  std::vector<uint64_t> regions_ ABSL_GUARDED_BY(mutex_);
  int64_t credit_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t credit_sent_ ABSL_GUARDED_BY(mutex_) = 0;
  Clock::time_point credited_at_ ABSL_GUARDED_BY(mutex_) = Clock::now();
};

}  // namespace

std::unique_ptr<Call> Connection::Stream(v1::StreamRequest::Start start,
                                         const SampleNumbers* indices) const {
  static const SampleNumbers kNone;
  if (indices != nullptr) start.set_index_count(indices->count);
  if (indices != nullptr && !indices->mask.empty() && channel_->takes_masks)
    start.set_mask_samples(64 * std::ssize(indices->mask));
  return std::make_unique<GrpcCall>(*channel_, std::move(start), indices ? *indices : kNone);
}

std::unique_ptr<Call> Connection::Attach(const std::string& key) const {
  return std::make_unique<GrpcCall>(*channel_, key);
}

}  // namespace chunkfeed::client
