#include "server/service/stream_call.h"

#include <grpcpp/impl/codegen/proto_utils.h>
#include <spdlog/spdlog.h>

#include "common/frame.h"
#include "common/text.h"
#include "server/pipeline/ragged_stream.h"
#include "server/service/sampling_options.h"

namespace chunkfeed::server {
namespace {

using namespace std::chrono_literals;

constexpr int64_t kFrameBytes = kMiB;

// Bytes placed in a client's memory are reported at the end of a batch, and this often
// before it, so that their copy to a GPU can begin.
constexpr int64_t kPlacedReportBytes = 16 * kMiB;

// While a piece is slow in coming: how soon credit and cancellation are noticed, and how
// often the client is shown that work goes on.
constexpr auto kPollEvery = 4ms;
constexpr auto kReportEvery = 200ms;

// A client that takes no frame for this long may lose its stream, if others wait for room.
constexpr Clock::duration kStalledAfter = 2s;

absl::Status Gone() { return absl::CancelledError("the client has gone"); }

// The piece stays in memory until gRPC has let go of the slice.
grpc::Slice Borrow(const std::shared_ptr<const Piece>& piece, Bytes bytes) {
  using Holder = std::shared_ptr<const Piece>;
  return {const_cast<std::byte*>(bytes.data()), bytes.size(),
          [](void* holder) { delete static_cast<Holder*>(holder); }, new Holder(piece)};
}

// `bytes` are some of the segment's.
void DescribeSegment(const Piece::Segment& segment, Bytes bytes,
                     v1::StreamResponse::Segment& sent) {
  const int64_t offset = segment.offset + (bytes.data() - segment.bytes.data());
  sent.set_array(static_cast<int32_t>(segment.output));
  sent.set_row(segment.row + offset / segment.row_bytes);
  sent.set_offset(offset % segment.row_bytes);
  sent.set_length(std::ssize(bytes));
}

}  // namespace

grpc::Status ToGrpc(const absl::Status& status) {
  // A long message would overflow the trailers, and the client would get none of it.
  return {static_cast<grpc::StatusCode>(status.code()),
          Printable(MessageOf(status).substr(0, 2400))};
}

StreamCall::StreamCall(const Folder& root, Engine& engine, const UnixDoor& door)
    : root_(root), engine_(engine), door_(door) {
  context.AsyncNotifyWhenDone(&call_);
}

StreamCall::~StreamCall() {
  queue.Shutdown();
  void* tag = nullptr;
  bool ok = false;
  while (queue.Next(&tag, &ok)) {
  }
}

void StreamCall::Serve() {
  absl::Status status = Open();
  if (status.ok()) status = SendAll();
  // Whole batches come before an error.
  if (batch_placed_) status.Update(Send({}, {}));
  if (!status.ok() && !absl::IsCancelled(status) && !unconfirmed_)
    spdlog::warn("{}", MessageOf(status));
  stream_.reset();
  Finish(status);
}

void StreamCall::Finish(const absl::Status& status) {
  write_ = Operation::kPending;
  wire.Finish(ToGrpc(status), &write_);
  for (const Operation* operation : {&write_, &read_, &call_}) {
    while (*operation == Operation::kPending) Poll();
  }
}

absl::Status StreamCall::Open() {
  StartRead();
  CF_ASSIGN_OR_RETURN(const v1::StreamRequest request, TakeRequest());
  if (!request.has_start()) return BadArgument("a stream's first message must be `start`");
  const v1::StreamRequest::Start& start = request.start();
  CF_ASSIGN_OR_RETURN(StreamOptions options, StreamOptionsOf(start));
  CF_ASSIGN_OR_RETURN(Sampling sampling, Prepare(root_, engine_, start.sampling()));
  int64_t& opened_ns = sampling.dataset.opened_ns;
  if (start.has_unchanged_since_ns()) opened_ns = std::min(opened_ns, start.unchanged_since_ns());
  if (start.early()) unconfirmed_ = start.sampling();
  client_memory_ = door_.FindLink(start.shared_memory().link_key());
  // It may wait for ever, and must not keep another loader's indices out.
  if (start.early() && start.index_count() > engine_.indices.available() / 256)
    return absl::CancelledError("there is no room to start early");
  if (start.has_index_count()) {
    CF_ASSIGN_OR_RETURN(options.indices,
                        Within(sampling.dataset.name, ReceiveIndices(start.index_count())));
  }
  if (sampling.ragged) {
    CF_ASSIGN_OR_RETURN(stream_,
                        OpenRaggedStream(engine_, std::move(sampling),
                                         *SamplingOptionsOf(start.sampling()), std::move(options)));
  } else {
    CF_ASSIGN_OR_RETURN(stream_, Stream::Open(engine_, std::move(sampling), std::move(options)));
  }

  v1::StreamResponse head;
  v1::StreamResponse::Header& header = *head.mutable_header();
  *header.mutable_schema() = SchemaOf(stream_->sampling());
  header.set_batches(stream_->steps().count());
  header.set_rows(stream_->steps().rows());
  header.set_reader(engine_.reader->name());
  header.set_opened_ns(stream_->sampling().dataset.opened_ns);
  return Send(std::move(head), {});
}

absl::StatusOr<IndexList> StreamCall::ReceiveIndices(int64_t count) {
  CF_ASSIGN_OR_RETURN(IndexList list, IndexList::Reserve(engine_, count));
  while (std::ssize(list.samples) < count) {
    CF_ASSIGN_OR_RETURN(const v1::StreamRequest request, TakeRequest());
    const auto& samples = request.indices().samples();
    if (!request.has_indices() || std::ssize(list.samples) + samples.size() > count) {
      return BadArgument("exactly index_count ({}) indices must follow `start`", count);
    }
    list.samples.insert(list.samples.end(), samples.begin(), samples.end());
  }
  return list;
}

absl::Status StreamCall::Confirm() {
  CF_ASSIGN_OR_RETURN(const Sampling fresh, Prepare(root_, engine_, unconfirmed_.value()));
  if (fresh.fingerprint != stream_->sampling().fingerprint || !stream_->Confirm(fresh.dataset)) {
    return absl::CancelledError("the dataset has changed since the early stream began");
  }
  unconfirmed_.reset();
  v1::StreamResponse head;
  head.set_confirmed_ns(fresh.dataset.opened_ns);
  return Send(std::move(head), {});
}

absl::Status StreamCall::SendAll() {
  Clock::time_point reported_at = Clock::now();
  int64_t reported_work = 0;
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
      if (read_ == Operation::kFailed) return absl::CancelledError("no more credit can come");
      Poll();
      continue;
    }
    // A finished batch's report waits only for pieces that are ready now.
    CF_ASSIGN_OR_RETURN(const auto piece,
                        stream_->Next(Clock::now() + (batch_placed_ ? 0ms : kPollEvery)));
    if (piece != nullptr) {
      CF_RETURN_IF_ERROR(piece->memory != nullptr ? NotePlaced(*piece) : SendPiece(piece));
      continue;
    }
    if (batch_placed_) {
      CF_RETURN_IF_ERROR(Send({}, {}));
      continue;
    }
    Poll(0s);
    const StreamCounters counters = stream_->counters();
    const int64_t work = counters.bytes_read + counters.chunks_decoded;
    if (work != reported_work && Clock::now() - reported_at > kReportEvery) {
      reported_work = work;
      reported_at = Clock::now();
      CF_RETURN_IF_ERROR(Send({}, {}));
    }
  }
  return absl::OkStatus();
}

absl::Status StreamCall::SendPiece(const std::shared_ptr<const Piece>& piece) {
  MutableBytes rest = piece->buffer.bytes();
  // Frames of equal size, so that no sliver is left over.
  for (int64_t frames = std::max<int64_t>(1, (std::ssize(rest) + kFrameBytes / 2) / kFrameBytes);
       frames > 0; --frames) {
    const MutableBytes payload = rest.first(rest.size() / frames);
    rest = rest.subspan(payload.size());
    v1::StreamResponse head;
    for (const Piece::Segment& segment : piece->segments) {
      const std::byte* begin = std::max(segment.bytes.data(), payload.data());
      const std::byte* end = std::min(std::to_address(segment.bytes.end()), rest.data());
      if (begin >= end) continue;
      DescribeSegment(segment, {begin, end}, *head.add_segments());
    }
    for (size_t i = 0; piece->shapes != nullptr && i < piece->shapes->size(); ++i) {
      head.add_sample_shapes()->mutable_values()->Add((*piece->shapes)[i].begin(),
                                                      (*piece->shapes)[i].end());
    }
    std::vector<grpc::Slice> slices;
    for (const Bytes bytes : piece->Contents(payload)) slices.push_back(Borrow(piece, bytes));
    CF_RETURN_IF_ERROR(Send(std::move(head), std::move(slices)));
  }
  return absl::OkStatus();
}

absl::Status StreamCall::NotePlaced(const Piece& piece) {
  for (const Piece::Segment& segment : piece.segments) {
    placed_bytes_ += std::ssize(segment.bytes);
    placed_.push_back(segment);
  }
  batch_placed_ = batch_placed_ || piece.ends_batch;
  return placed_bytes_ < kPlacedReportBytes && placed_.size() < 4096 ? absl::OkStatus()
                                                                     : Send({}, {});
}

absl::Status StreamCall::Send(v1::StreamResponse head, std::vector<grpc::Slice> payload) {
  for (const Piece::Segment& segment : placed_) {
    DescribeSegment(segment, segment.bytes, *head.add_placed());
  }
  placed_.clear();
  placed_bytes_ = 0;
  batch_placed_ = false;
  const StreamCounters counters = stream_->counters();
  v1::StreamResponse::Counters& sent = *head.mutable_counters();
  sent.set_bytes_read(counters.bytes_read);
  sent.set_chunks_decoded(counters.chunks_decoded);
  sent.set_chunks_needed(counters.chunks_needed);
  sent.set_disk_seconds(counters.disk_seconds);
  sent.set_decode_seconds(counters.decode_seconds);
  sent.set_network_seconds(network_seconds_);

  static_assert(v1::StreamResponse::kPayloadFieldNumber == kPayloadFieldNumber);
  std::string front = head.SerializeAsString();
  size_t payload_bytes = 0;
  for (const grpc::Slice& slice : payload) payload_bytes += slice.size();
  if (payload_bytes > 0) AppendPayloadPrefix(payload_bytes, front);
  payload.emplace(payload.begin(), front);
  const Clock::time_point start = Clock::now();
  write_ = Operation::kPending;
  wire.Write(grpc::ByteBuffer(payload.data(), payload.size()), &write_);
  absl::Status status;
  while (write_ == Operation::kPending) {
    Poll(kStalledAfter / 4);
    status.Update(TakeCredit());
    if (status.ok() && Clock::now() - start > kStalledAfter && engine_.frames.has_waiters()) {
      spdlog::warn(
          "{}: dropping a client that gave credit and does not read, since others need its memory",
          stream_->sampling().dataset.name);
      status = Gone();
      stream_->Cancel();
      context.TryCancel();
    }
  }
  network_seconds_ += SecondsSince(start);
  return write_ == Operation::kDone ? status : Gone();
}

void StreamCall::StartRead() {
  read_ = Operation::kPending;
  wire.Read(&incoming_, &read_);
}

// Waits for the read under way, and starts the next.
absl::StatusOr<v1::StreamRequest> StreamCall::TakeRequest() {
  while (read_ == Operation::kPending) Poll();
  if (read_ == Operation::kFailed) return Gone();
  v1::StreamRequest request;
  const bool parsed =
      grpc::SerializationTraits<v1::StreamRequest>::Deserialize(&incoming_, &request).ok();
  StartRead();
  if (!parsed) return BadArgument("a message is not a StreamRequest");
  return request;
}

absl::Status StreamCall::TakeCredit() {
  if (call_ != Operation::kPending) return Gone();
  if (read_ != Operation::kDone) return absl::OkStatus();
  CF_ASSIGN_OR_RETURN(const v1::StreamRequest request, TakeRequest());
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

// Takes one event, if it comes in time.
void StreamCall::Poll(Clock::duration longest) {
  void* tag = nullptr;
  bool ok = false;
  // gRPC rounds a deadline of now up to the next millisecond.
  const auto deadline = std::chrono::system_clock::now() + (longest > 0s ? longest : -1s);
  if (queue.AsyncNext(&tag, &ok, deadline) != grpc::CompletionQueue::GOT_EVENT) return;
  *static_cast<Operation*>(tag) = ok ? Operation::kDone : Operation::kFailed;
}

}  // namespace chunkfeed::server
