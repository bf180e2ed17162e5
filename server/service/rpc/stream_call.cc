#include "server/service/rpc/stream_call.h"

#include <set>

#include "common/frame.h"
#include "common/text.h"
#include "server/service/access/admission_control.h"
#include "server/service/process/log.h"
#include "server/service/rpc/frames.h"

namespace chunkfeed::server {
namespace {

using namespace std::chrono_literals;

// Bytes placed in a client's memory are reported at the end of a batch, and this often
// before it, so that their copy to a GPU can begin.
constexpr int64_t kPlacedReportBytes = 16 * kMiB;

// While a fragment is slow in coming, the client is shown this often that work goes on.
constexpr auto kReportEvery = 200ms;

// How long credit and cancellation may go unnoticed while a fragment is awaited. It grows with the
// wait, so that the streams of an overloaded daemon do not add to its load.
Clock::duration PollPeriod(Clock::duration waited) {
  return std::clamp<Clock::duration>(waited / 2, 4ms, 100ms);
}

}  // namespace

void StreamCall::Serve() {
  absl::Status status = Open();
  if (status.ok()) status = SendAll();
  status = AsRetriable(status);
  // Whole batches come before an error.
  if (batch_placed_) status.Update(Send({}, {}));
  call_.cancelled() ? queue_->Break() : queue_->Close();
  const std::string client = ClientOf(call_.context);
  // An early stream's failure is met again when its epoch begins.
  const bool harmless = absl::IsCancelled(status) || (!status.ok() && unconfirmed_);
  static Throttle busy_throttle;
  if (!status.ok() && !harmless && (!absl::IsUnavailable(status) || busy_throttle.Pass()))
    Log(Level::kWarning, MessageOf(status), {{"client", client}});
  registry_.CountOutcome(harmless ? Gone() : status);
  if (stream_ != nullptr) {
    Record(stream_->counters());
    registry_.Close(entry_);
    Log(Level::kDebug, fmt::format("a stream has ended after {} samples", work_.samples()),
        {{"client", client}, {"dataset", stream_->sampling().dataset.name}});
  }
  stream_.reset();
  call_.StartFinish(status);
  while (!call_.is_over()) call_.Poll();
}

absl::Status StreamCall::Open() {
  call_.StartReading();
  CF_ASSIGN_OR_RETURN(const v1::StreamRequest request, call_.TakeRequest());
  if (!request.has_start()) return BadArgument("a stream's first message must be `start`");
  const v1::StreamRequest::Start& start = request.start();
  CF_ASSIGN_OR_RETURN(StreamOptions options, StreamOptionsOf(start));
  // A client that has not asked takes anything before the header for a fault.
  const bool wants_progress = call_.context.client_metadata().contains(kProgressKey);
  Progress progress([&] { return !wants_progress || SendProgress(); });
  CF_ASSIGN_OR_RETURN(Prepared prepared,
                      Prepare(backend_, start.sampling(), progress, start.early()));
  Sampling& sampling = prepared.sampling;
  int64_t& opened_ns = sampling.dataset.opened_ns;
  if (start.has_unchanged_since_ns()) opened_ns = std::min(opened_ns, start.unchanged_since_ns());
  if (start.early()) unconfirmed_ = start.sampling();
  client_memory_ = listener_.FindLink(start.shared_memory().link_key());
  if (start.has_index_count()) {
    CF_ASSIGN_OR_RETURN(options.indices, Within(sampling.dataset.name, ReceiveIndices(start)));
  }
  v1::StreamResponse head;
  v1::StreamResponse::Header& header = *head.mutable_header();
  is_share_ = !start.share().empty();
  if (is_share_) {
    CF_ASSIGN_OR_RETURN(options.share, Share::Of(sampling, start.share()));
    header.set_units(sampling.ragged ? "batches" : options.share->Describe());
  }
  if (!is_share_ && !start.has_shared_memory()) header.set_attach_key(queues_.Add(queue_));
  *header.mutable_schema() = SchemaOf(prepared);
  if (!start.send_stored().empty() && start.has_shared_memory())
    return BadArgument("chunks as stored cannot come in shared memory");
  const std::set<int32_t> wanted(start.send_stored().begin(), start.send_stored().end());
  for (const v1::Schema::StoredArray& stored : header.schema().stored_arrays())
    sampling.outputs[stored.array()].sent_stored = wanted.contains(stored.array());
  CF_ASSIGN_OR_RETURN(
      stream_, Stream::Open(engine_, *prepared.storage, std::move(sampling), std::move(options)));

  StreamRegistry::Stream listed;
  listed.set_client(ClientOf(call_.context));
  listed.set_dataset(Printable(stream_->sampling().dataset.name.substr(0, 1000)));
  listed.set_rank(start.rank());
  listed.set_world_size(std::max<int64_t>(start.world_size(), 1));
  listed.set_epoch(start.epoch());
  listed.set_rows(stream_->steps().rows());
  entry_ = registry_.Open(std::move(listed));

  header.set_batches(stream_->steps().count());
  header.set_rows(stream_->steps().rows());
  header.set_reader(backend_.reader());
  header.set_opened_ns(stream_->sampling().dataset.opened_ns);
  return Send(std::move(head), {});
}

absl::StatusOr<IndexList> StreamCall::ReceiveIndices(const v1::StreamRequest::Start& start) {
  const int64_t count = start.index_count();
  const bool is_mask = start.has_mask_samples();
  if (start.mask_samples() < 0) return BadArgument("mask_samples must not be negative");
  const int64_t values =
      is_mask ? start.mask_samples() / 64 + (start.mask_samples() % 64 > 0) : count;
  // It may wait for ever, and must not keep another loader's indices out.
  if (start.early() && values > engine_.indices.quota.available() / 256)
    return absl::CancelledError("there is no room to start early");
  CF_ASSIGN_OR_RETURN(
      IndexList list,
      engine_.indices.Reserve(count, is_mask ? std::optional(start.mask_samples()) : std::nullopt));
  const auto miscounted = [&] {
    return BadArgument("exactly index_count ({}) indices must follow `start`", count);
  };
  int64_t set_bits = 0;
  for (int64_t received = 0; received < values;) {
    CF_ASSIGN_OR_RETURN(const v1::StreamRequest request, call_.TakeRequest());
    const auto& samples = request.indices().samples();
    const auto& mask = request.indices().mask();
    if (!request.has_indices() || (is_mask ? samples.size() : mask.size()) > 0 ||
        received + samples.size() + mask.size() > values)
      return miscounted();
    list.samples.insert(list.samples.end(), samples.begin(), samples.end());
    received += samples.size();
    for (const uint64_t word : mask)
      set_bits += std::popcount(list.mask.value()[received++] = word);
  }
  if (is_mask && set_bits != count) return miscounted();
  return list;
}

// It leaves any request that comes meanwhile where it is.
bool StreamCall::SendProgress() {
  v1::StreamResponse head;
  if (stream_ != nullptr) DescribeCounters(*head.mutable_counters());
  call_.StartWrite(head, {});
  while (call_.writing()) call_.Poll();
  return !call_.write_failed();
}

// The stream begins its epoch first, so that reading and both checks share their round trips.
absl::Status StreamCall::Confirm() {
  const v1::Sampling& request = unconfirmed_.value();
  CF_ASSIGN_OR_RETURN(const std::unique_ptr<Storage> storage,
                      OpenStorage(backend_, request.dataset()));
  const int64_t begun_ns = storage->Now();
  std::future<bool> files_unchanged = stream_->BeginEpoch(*storage, begun_ns);
  Progress progress([this] { return SendProgress(); });
  CF_ASSIGN_OR_RETURN(const Prepared fresh, Prepare(backend_, request, progress));
  if (!stream_->IsSoundFor(fresh.sampling) || !files_unchanged.get())
    return absl::CancelledError("the dataset has changed since the early stream began");
  v1::StreamResponse head;
  head.set_content_hash(fresh.content_hash);
  unconfirmed_.reset();
  head.set_confirmed_ns(begun_ns);
  return Send(std::move(head), {});
}

absl::Status StreamCall::SendAll() {
  Clock::time_point waiting_since = Clock::now();
  while (!stream_->finished() || unconfirmed_) {
    CF_RETURN_IF_ERROR(TakeCredit());
    if (unconfirmed_ && asked_to_confirm_) {
      CF_RETURN_IF_ERROR(Confirm());
      continue;
    }
    if (stream_->out_of_credit()) {
      if (batch_placed_) {
        CF_RETURN_IF_ERROR(Send({}, {}));
        continue;
      }
      if (call_.requests_ended()) return absl::CancelledError("no more credit can come");
      AwaitCredit();
      waiting_since = Clock::now();
      continue;
    }
    // A finished batch's report waits only for fragments that are ready now.
    const Clock::time_point now = Clock::now();
    CF_ASSIGN_OR_RETURN(const auto fragment,
                        stream_->Next(batch_placed_ ? now : now + PollPeriod(now - waiting_since)));
    if (fragment != nullptr) {
      // A message has the shapes of one ragged batch.
      if (!placed_.empty() && fragment->shapes != placed_shapes_) CF_RETURN_IF_ERROR(Send({}, {}));
      work_.set_samples(work_.samples() + fragment->samples);
      rows_done_ = fragment->rows_done;
      CF_RETURN_IF_ERROR(fragment->memory != nullptr ? NotePlaced(*fragment)
                                                     : SendFragment(fragment));
      waiting_since = Clock::now();
      continue;
    }
    if (batch_placed_) {
      CF_RETURN_IF_ERROR(Send({}, {}));
      continue;
    }
    CF_RETURN_IF_ERROR(ReportProgress());
  }
  return absl::OkStatus();
}

// For when this call has nothing else to send.
absl::Status StreamCall::ReportProgress() {
  call_.Poll(0s);
  if (Clock::now() - reported_at_ <= kReportEvery) return absl::OkStatus();
  const StreamCounters counters = stream_->counters();
  const int64_t work = counters.bytes_read + counters.chunks_decoded +
                       counters.remote->bytes_received + work_.bytes_sent();
  if (std::exchange(reported_work_, work) == work) return absl::OkStatus();
  reported_at_ = Clock::now();
  return Send({}, {});
}

absl::Status StreamCall::SendFragment(const std::shared_ptr<const Fragment>& fragment) {
  int64_t bytes = std::ssize(fragment->buffer.bytes());
  for (const StoredChunk& chunk : fragment->stored.chunks) bytes += std::ssize(chunk.bytes);
  work_.set_bytes_sent(work_.bytes_sent() + bytes);
  if (queue_->has_senders()) return QueueFragment(fragment);
  return ForEachFrame(fragment, is_share_,
                      [this](v1::StreamResponse head, std::vector<grpc::Slice> payload) {
                        return Send(std::move(head), std::move(payload));
                      });
}

absl::Status StreamCall::QueueFragment(const std::shared_ptr<const Fragment>& fragment) {
  SendQueue::Item item = {fragment};
  DescribeCounters(item.counters);
  const Clock::time_point since = Clock::now();
  for (bool queued = false; !queued;) {
    CF_RETURN_IF_ERROR(TakeCredit());
    const Clock::time_point start = Clock::now();
    queued = queue_->Push(item, start + PollPeriod(start - since));
    work_.set_send_wait_seconds(work_.send_wait_seconds() + SecondsSince(start));
    CF_RETURN_IF_ERROR(ReportProgress());
  }
  return absl::OkStatus();
}

absl::Status StreamCall::NotePlaced(const Fragment& fragment) {
  for (const Fragment::Segment& segment : fragment.segments) {
    placed_bytes_ += std::ssize(segment.bytes);
    placed_.push_back(segment);
  }
  placed_shapes_ = fragment.shapes;
  batch_placed_ = batch_placed_ || fragment.ends_batch;
  return placed_bytes_ < kPlacedReportBytes && placed_.size() < 4096 ? absl::OkStatus()
                                                                     : Send({}, {});
}

absl::Status StreamCall::Send(v1::StreamResponse head, std::vector<grpc::Slice> payload) {
  for (const Fragment::Segment& segment : placed_) {
    DescribeSegment(segment, segment.bytes, *head.add_placed());
  }
  if (!placed_.empty() && placed_shapes_ != nullptr && head.sample_shapes().empty())
    DescribeShapes(*placed_shapes_, head);
  placed_.clear();
  work_.set_bytes_shared(work_.bytes_shared() + std::exchange(placed_bytes_, 0));
  batch_placed_ = false;
  DescribeCounters(*head.mutable_counters());

  const Clock::time_point start = Clock::now();
  call_.StartWrite(head, std::move(payload));
  const auto drop = [this] {
    Log(Level::kWarning,
        "dropping a client that gave credit and does not read, since others need its memory",
        {{"client", ClientOf(call_.context)}, {"dataset", stream_->sampling().dataset.name}});
    stream_->Cancel();
  };
  absl::Status status = AwaitWrite(call_, engine_.fragments, [this] { return TakeCredit(); }, drop);
  work_.set_send_wait_seconds(work_.send_wait_seconds() + SecondsSince(start));
  return status;
}

void StreamCall::DescribeCounters(v1::StreamResponse::Counters& sent) {
  const StreamCounters counters = stream_->counters();
  sent.set_bytes_read(counters.bytes_read);
  sent.set_chunks_decoded(counters.chunks_decoded);
  sent.set_chunks_needed(counters.chunks_needed);
  sent.set_disk_seconds(counters.disk_seconds);
  sent.set_decode_seconds(counters.decode_seconds);
  sent.set_network_seconds(work_.send_wait_seconds());
  Record(counters);
  if (work_.has_remote()) *sent.mutable_remote() = work_.remote();
}

// It wakes now and then, so that the metrics show the wait while it lasts.
void StreamCall::AwaitCredit() {
  const Clock::time_point start = Clock::now();
  const bool woken = call_.Poll(1s);
  work_.set_credit_wait_seconds(work_.credit_wait_seconds() + SecondsSince(start));
  if (!woken) Record(stream_->counters());
}

void StreamCall::Record(const StreamCounters& counters) {
  work_.set_bytes_read(counters.bytes_read);
  work_.set_chunks_decoded(counters.chunks_decoded);
  work_.set_chunks_needed(counters.chunks_needed);
  work_.set_read_seconds(counters.worker_read_seconds);
  work_.set_decode_seconds(counters.worker_decode_seconds);
  work_.set_disk_wait_seconds(counters.disk_wait_seconds);
  if (counters.remote->requests + counters.remote->disk_cache_hits > 0)
    DescribeRequests(*counters.remote, *work_.mutable_remote());
  registry_.Update(entry_, work_, rows_done_);
}

absl::Status StreamCall::TakeCredit() {
  if (call_.cancelled()) return Gone();
  if (queue_->is_broken()) return Unavailable("the stream has lost one of its connections");
  if (!call_.has_request()) return absl::OkStatus();
  CF_ASSIGN_OR_RETURN(const v1::StreamRequest request, call_.TakeRequest());
  if (request.has_credit_regions()) {
    std::vector<std::shared_ptr<BatchMemory>> memories;
    for (const uint64_t region : request.credit_regions().regions()) {
      memories.push_back(region == 0 || client_memory_ == nullptr ? nullptr
                                                                  : client_memory_->Find(region));
    }
    return stream_->CreditInto(memories);
  }
  if (request.confirm() && unconfirmed_) {
    asked_to_confirm_ = true;
    return absl::OkStatus();
  }
  if (!request.has_credit()) return BadArgument("only credit may follow `start` and its indices");
  stream_->Credit(request.credit());
  return absl::OkStatus();
}

}  // namespace chunkfeed::server
