#include "client/cpp/stream/receiver.h"

#include <algorithm>
#include <cmath>

#include "client/cpp/base/forks.h"
#include "client/cpp/stream/batch_contents.h"

namespace chunkfeed::client {

Receiver::Receiver(std::vector<DaemonCall> calls, Plan plan)
    : plan_(std::move(plan)),
      assembler_(plan_.assembler, calls.size() > 1, [this] { NoteDecoded(); }),
      unsettled_(calls.size()),
      data_version_{.content_hash = plan_.content_hash} {
  for (DaemonCall& daemon_call : calls) substreams_.push_back({std::move(daemon_call)});
  if (plan_.connections != nullptr) {
    Call& first = *substreams_[0].daemon_call.call;
    attached_.emplace(plan_.connections, first, [this, &first](Call::Message& message) {
      const absl::StatusOr<int64_t> batches_done = TakeFrame(substreams_[0], message);
      first.NoteReceived(batches_done.value_or(0));
      return batches_done.status();
    });
  }
  for (Substream& substream : substreams_) {
    substream.thread = std::thread([this, &substream] {
      pthread_setname_np(pthread_self(), "cf-receiver");
      End(substream, Receive(substream));
    });
  }
}

Receiver::~Receiver() {
  for (const Substream& substream : substreams_) substream.daemon_call.call->Cancel();
  if (attached_) attached_->Cancel();
  assembler_.Cancel();
  for (Substream& substream : substreams_) substream.thread.join();
}

// The others may yet complete the batches that a failed substream had done its part of.
bool Receiver::HasFailed() const {
  return std::ranges::any_of(substreams_, [this](const Substream& substream) {
    return !substream.failure.ok() && (substream.batches_done <= received_ || unsettled_ > 0);
  });
}

Receiver::State Receiver::Wait(Clock::time_point deadline) {
  memory_failure_.Update(AttachMemory());
  if (!memory_failure_.ok()) return State::kReady;
  BatchDecoder* decoder = nullptr;
  {
    MutexLock lock(mutex_);
    while (ready_.empty() || unsettled_ > 0) {
      if (HasFailed()) return State::kFailed;
      if (!lock.WaitUntil(changed_, deadline)) return State::kWaiting;
    }
    decoder = ready_.front().decoder.get();
  }
  memory_failure_.Update(AttachMemory());  // a ragged batch's shapes are known only now
  return decoder == nullptr || !memory_failure_.ok() ? State::kReady : Finish(*decoder);
}

// For the next batch, and for those that will have credit once it is taken. Their copies then
// overlap with the step that it is for.
absl::Status Receiver::AttachMemory() {
  const int64_t end = std::min(steps().count(), taken_ + 1 + plan_.prefetch);
  while (plan_.allocator && with_memory_ < end) {
    const std::shared_ptr<const Layout> layout = assembler_.LayoutToAttach(with_memory_);
    if (layout == nullptr) break;
    Allocation allocation =
        plan_.allocator(plan_.gpu->device, *layout, steps().RowsIn(with_memory_));
    CF_ASSIGN_OR_RETURN(auto memory, FrameworkMemory::Of(std::move(allocation), plan_.gpu));
    CF_RETURN_IF_ERROR(assembler_.Attach(with_memory_++, std::move(memory)));
  }
  return absl::OkStatus();
}

// A damaged chunk is its sender's failure, as if that had decoded it.
Receiver::State Receiver::Finish(BatchDecoder& decoder) {
  const Clock::time_point start = Clock::now();
  const std::optional<BatchDecoder::Failure> failure = decoder.Finish();
  decode_wait_seconds_ += SecondsSince(start);
  if (!failure) return State::kReady;
  const Substream& sender = substreams_[failure->sender];
  decode_failure_ = {sender.daemon_call.address, FromDaemon(sender, failure->status)};
  return State::kFailed;
}

absl::StatusOr<Batch> Receiver::Take(std::optional<void*> cuda_stream) {
  CF_RETURN_IF_ERROR(memory_failure_);
  BatchAssembler::Written written;
  {
    const MutexLock lock(mutex_);
    written = std::move(ready_.front());
    ready_.pop_front();
  }
  if (cuda_stream) CF_RETURN_IF_ERROR(written.buffer->UseOn(*cuda_stream));
  const int64_t rows = steps().RowsIn(taken_++);
  CF_RETURN_IF_ERROR(Allow(taken_ + plan_.prefetch));
  written.buffer->forks_when_handed_over = ForkCount();
  return Batch(std::make_shared<Batch::Contents>(std::move(written.layout),
                                                 std::move(written.buffer), rows));
}

// Credit goes a quarter of the window at a time, so that small batches share frames.
absl::Status Receiver::Allow(int64_t batches) {
  const bool due = credit_ < steps().count() && 4 * (batches - credit_) >= plan_.prefetch;
  return due ? Grant(batches) : absl::OkStatus();
}

absl::Status Receiver::Begin() {
  {
    const MutexLock lock(mutex_);
    for (const Substream& substream : substreams_) CF_RETURN_IF_ERROR(substream.failure);
  }
  // Credit first, since a daemon takes none while it confirms.
  CF_RETURN_IF_ERROR(Allow(plan_.prefetch));
  for (const Substream& substream : substreams_) substream.daemon_call.call->Confirm();
  return absl::OkStatus();
}

absl::Status Receiver::Grant(int64_t credit) {
  credit = std::min(credit, steps().count());
  if (plan_.assembler.buffers->link() == nullptr) {
    credit_ = credit;
    for (const Substream& substream : substreams_) substream.daemon_call.call->Credit(credit);
    return absl::OkStatus();
  }
  std::vector<uint64_t> regions;
  for (int64_t batch = credit_; batch < credit; ++batch) {
    CF_ASSIGN_OR_RETURN(regions.emplace_back(), assembler_.Offer(batch));
  }
  credit_ = credit;
  substreams_[0].daemon_call.call->CreditRegions(regions);
  return absl::OkStatus();
}

absl::Status Receiver::Receive(Substream& substream) {
  Call& call = *substream.daemon_call.call;
  if (!plan_.early && &substream == substreams_.data()) CF_RETURN_IF_ERROR(Grant(plan_.prefetch));
  CF_ASSIGN_OR_RETURN(const v1::StreamResponse::Header header,
                      ReadHeader(call, plan_.dataset, plan_.assembler.schema));
  CF_RETURN_IF_ERROR(Agree(substream, header));
  if (attached_) attached_->Begin(header.attach_key());
  for (int64_t batches_done = 0;;) {
    CF_ASSIGN_OR_RETURN(Call::Message * message, call.Read(batches_done));
    if (message == nullptr) return absl::OkStatus();
    CF_ASSIGN_OR_RETURN(batches_done, TakeFrame(substream, *message));
  }
}

// Returns the substream's `batches_done`.
absl::StatusOr<int64_t> Receiver::TakeFrame(Substream& substream, Call::Message& message) {
  if (attached_) attached_->NoteFrame(message);
  {
    // Before any thread can hand over the batches that these count.
    const MutexLock lock(mutex_);
    substream.heard_at = Clock::now();
    // Frames on several connections overtake each other.
    const auto age = [](const v1::StreamResponse::Counters& counters) {
      return std::tuple(
          counters.bytes_read() + counters.chunks_decoded() + counters.chunks_needed(),
          counters.network_seconds());
    };
    if (age(message.head.counters()) >= age(substream.counters))
      substream.counters = message.head.counters();
  }
  payload_bytes_ += std::ssize(message.payload);
  CF_RETURN_IF_ERROR(
      assembler_.AddFrame(message, &substream - substreams_.data(), steps().RowsBefore(credit_)));
  return Publish(substream, message.head);
}

absl::Status Receiver::Agree(Substream& substream, const v1::StreamResponse::Header& header) {
  if (header.rows() != steps().rows() || header.batches() != steps().count())
    return Damaged("the daemon plans {} samples, not {}", header.rows(), steps().rows());
  const MutexLock lock(mutex_);
  substream.heard_at = Clock::now();
  if (!first_header_) first_header_ = header;
  if (header.units() != first_header_->units())
    return Unusable(
        "it divides the samples otherwise than the other daemons; give them all one version");
  return plan_.early ? absl::OkStatus()
                     : Settle(substream, header.opened_ns(), header.schema().content_hash());
}

absl::Status Receiver::Settle(Substream& substream, int64_t opened_ns, uint64_t content_hash) {
  if (plan_.hashes_content && data_version_.content_hash.value_or(content_hash) != content_hash) {
    substream.other_content = true;
    return Unusable("{}: it is not the data that the loader has been given: {}", plan_.dataset,
                    kOtherContent);
  }
  if (plan_.hashes_content) data_version_.content_hash = content_hash;
  if (data_version_.opened_ns.emplace(substream.daemon_call.address, opened_ns).second &&
      --unsettled_ == 0)
    changed_.notify_one();
  return absl::OkStatus();
}

void Receiver::PublishWhole() {
  bool advanced = false;
  assembler_.TakeWhole([&](BatchAssembler::Written written) {
    const MutexLock lock(mutex_);
    ready_.push_back(std::move(written));
    ++received_;
    advanced = true;
  });
  if (advanced) changed_.notify_one();
}

// The batch's last frame came some time ago, so its daemons still count as owing it.
void Receiver::NoteDecoded() {
  PublishWhole();
  const MutexLock lock(mutex_);
  for (Substream& substream : substreams_) {
    substream.batches_done = std::max(substream.batches_done, received_.load());
    substream.daemon_call.call->NoteReceived(received_);
  }
}

absl::StatusOr<int64_t> Receiver::Publish(Substream& substream, const v1::StreamResponse& head) {
  PublishWhole();
  const MutexLock lock(mutex_);
  const int64_t share_done = head.rows_done() >= steps().rows()
                                 ? steps().count()
                                 : head.rows_done() / plan_.assembler.layout->rows;
  substream.batches_done = std::max({substream.batches_done, share_done, received_.load()});
  if (head.has_confirmed_ns())
    CF_RETURN_IF_ERROR(Settle(substream, head.confirmed_ns(), head.content_hash()));
  return substream.batches_done;
}

void Receiver::End(Substream& substream, absl::Status status) {
  if (!status.ok()) substream.daemon_call.call->Cancel();
  if (attached_) status = attached_->Finish(std::move(status));
  assembler_.AwaitDecoders();
  const MutexLock lock(mutex_);
  substream.ended = true;
  const bool is_last = std::ranges::all_of(
      substreams_, [](const Substream& each) { return each.ended && each.failure.ok(); });
  if (status.ok() && (substream.batches_done < steps().count() ||
                      !data_version_.opened_ns.contains(substream.daemon_call.address) ||
                      (is_last && !has_all()))) {
    status = Damaged("the daemon ended the stream after {} of {} batches", received_.load(),
                     steps().count());
    substream.batches_done = 0;
  }
  substream.failure = FromDaemon(substream, status);
  changed_.notify_one();
}

absl::Status Receiver::FromDaemon(const Substream& substream, const absl::Status& status) const {
  return plan_.is_lone || IsLoss(status) ? status
                                         : Within(substream.daemon_call.address.Daemon(), status);
}

std::vector<Receiver::Failure> Receiver::failures() const {
  if (decode_failure_) return {*decode_failure_};
  const MutexLock lock(mutex_);
  std::vector<const Substream*> failed;
  for (const Substream& substream : substreams_) {
    if (!substream.failure.ok()) failed.push_back(&substream);
  }
  std::ranges::sort(failed, {}, &Substream::batches_done);
  std::vector<Failure> result;
  for (const Substream* substream : failed)
    result.push_back(
        {substream->daemon_call.address, substream->failure, substream->other_content});
  return result;
}

std::vector<Receiver::Failure> Receiver::Laggards(double seconds) const {
  const MutexLock lock(mutex_);
  std::vector<Failure> laggards;
  bool all_owe = true;
  for (const Substream& substream : substreams_) {
    const bool owes = substream.batches_done < credit_ ||
                      !data_version_.opened_ns.contains(substream.daemon_call.address);
    all_owe = all_owe && owes;
    if (owes && SecondsSince(substream.heard_at.value_or(started_at_)) >= seconds)
      laggards.push_back({substream.daemon_call.address,
                          TimedOut("{} made no progress for {} s",
                                   substream.daemon_call.address.Daemon(), seconds)});
  }
  return all_owe ? std::vector<Failure>() : laggards;
}

double Receiver::SilentSeconds() const {
  const MutexLock lock(mutex_);
  double seconds = INFINITY;
  for (const Substream& substream : substreams_) {
    if (substream.heard_at) seconds = std::min(seconds, SecondsSince(*substream.heard_at));
  }
  return seconds;
}

PassCounters Receiver::counters() const {
  const MutexLock lock(mutex_);
  PassCounters counters{.gpu_wait_seconds = assembler_.gpu_wait_seconds(),
                        .reader = first_header_ ? first_header_->reader() : "",
                        .shared_bytes = assembler_.shared_bytes(),
                        .payload_bytes = payload_bytes_};
  if (const ClientDecoding* decoding = plan_.assembler.decoding) {
    const DecodeCounters& decoded = assembler_.decode_counters();
    counters.chunks_decoded = decoded.chunks;
    counters.decode_seconds =
        decode_wait_seconds_ +
        decoded.cpu_seconds / static_cast<double>(decoding->threads().count());
    for (const auto& bytes : decoded.bytes)
      counters.decoded_bytes.push_back({bytes[0], bytes[1], bytes[2]});
  }
  v1::StreamResponse::Counters& sum = counters.daemon;
  const auto count = static_cast<double>(substreams_.size());
  for (const Substream& substream : substreams_) {
    sum.set_bytes_read(sum.bytes_read() + substream.counters.bytes_read());
    sum.set_chunks_decoded(sum.chunks_decoded() + substream.counters.chunks_decoded());
    sum.set_chunks_needed(sum.chunks_needed() + substream.counters.chunks_needed());
    sum.set_disk_seconds(sum.disk_seconds() + substream.counters.disk_seconds() / count);
    sum.set_decode_seconds(sum.decode_seconds() + substream.counters.decode_seconds() / count);
    sum.set_network_seconds(sum.network_seconds() + substream.counters.network_seconds() / count);
    const v1::RemoteWork& more = substream.counters.remote();
    v1::RemoteWork& remote = *sum.mutable_remote();
    remote.set_requests(remote.requests() + more.requests());
    remote.set_retries(remote.retries() + more.retries());
    remote.set_throttled(remote.throttled() + more.throttled());
    remote.set_disk_cache_hits(remote.disk_cache_hits() + more.disk_cache_hits());
    remote.set_latency_seconds(remote.latency_seconds() + more.latency_seconds());
    remote.set_transfer_seconds(remote.transfer_seconds() + more.transfer_seconds());
  }
  return counters;
}

DataVersion Receiver::data_version() const {
  const MutexLock lock(mutex_);
  return unsettled_ == 0 ? data_version_ : DataVersion();
}

}  // namespace chunkfeed::client
