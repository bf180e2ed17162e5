#include "client/cpp/connection.h"

#include <grpc/grpc.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/create_channel_posix.h>
#include <grpcpp/generic/generic_stub.h>

#include <filesystem>

#include "chunkfeed/v1/feed.grpc.pb.h"
#include "client/cpp/private_daemon.h"
#include "common/mutex.h"
#include "common/size.h"
#include "common/text.h"

namespace chunkfeed::client {

struct Connection::Channel {
  Server server;
  std::shared_ptr<grpc::Channel> channel;

  std::string Name() const {
    return server.address.empty() ? "the private daemon"
                                  : "the daemon at " + Printable(server.address);
  }

  std::chrono::system_clock::time_point Deadline(double seconds_gone = 0) const {
    const double seconds = std::min(server.timeout_seconds, 1e9) - seconds_gone;
    return std::chrono::system_clock::now() +
           std::chrono::microseconds(static_cast<int64_t>(seconds * 1e6));
  }

  absl::Status TimedOut() const {
    return Unavailable("{} made no progress for {} s", Name(), server.timeout_seconds);
  }

  absl::Status Explain(const grpc::Status& status) const {
    const std::string message = Printable(status.error_message());
    switch (status.error_code()) {
      case grpc::StatusCode::DEADLINE_EXCEEDED:
        return TimedOut();
      case grpc::StatusCode::CANCELLED:
      case grpc::StatusCode::UNAVAILABLE:
      case grpc::StatusCode::UNKNOWN:
        return Unavailable("cannot reach {}: {}", Name(), message);
      default:
        return {static_cast<absl::StatusCode>(status.error_code()),
                message.empty() ? Name() + " refused the request" : message};
    }
  }

  template <typename Request, typename Response>
  absl::StatusOr<Response> Ask(grpc::Status (v1::Feed::Stub::*method)(grpc::ClientContext*,
                                                                      const Request&, Response*),
                               const Request& request) const {
    grpc::ClientContext context;
    context.set_deadline(Deadline());
    Response response;
    const grpc::Status status = (v1::Feed::Stub(channel).*method)(&context, request, &response);
    if (!status.ok()) return Explain(status);
    return response;
  }
};

namespace {

constexpr size_t kIndicesPerMessage = 262'144;

// The reading thread does gRPC's polling, so it copies bytes that its own core has just received.
class GrpcCall final : public Call {
 public:
  GrpcCall(const Connection::Channel& channel, const v1::StreamRequest::Start& start,
           std::span<const int64_t> indices)
      : channel_(channel), start_(start), indices_(indices) {
    const std::string method = fmt::format("/{}/Stream", v1::Feed::service_full_name());
    wire_ = grpc::GenericStub(channel.channel).PrepareCall(&context_, method, &queue_);
    wire_->StartCall(&writing_);
  }

  ~GrpcCall() override {
    context_.TryCancel();
    if (!finished_) Finish().IgnoreError();
    queue_.Shutdown();
    void* tag = nullptr;
    bool ok = false;
    while (queue_.Next(&tag, &ok)) {
    }
  }

  absl::StatusOr<Message*> Read(int64_t batches_received) override {
    slices_.clear();
    grpc::ByteBuffer buffer;
    wire_->Read(&buffer, &buffer);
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
    return &message_;
  }

  void Credit(int64_t batches) override {
    const MutexLock lock(mutex_);
    credit_ = batches;
    credited_at_ = Clock::now();
    WriteNext();
  }

  void Cancel() override { context_.TryCancel(); }

 private:
  // Runs the queue until `wanted` completes, and returns whether it succeeded.
  bool Await(const void* wanted, int64_t batches_received) {
    Clock::time_point since = Clock::now();
    while (true) {
      void* tag = nullptr;
      bool ok = false;
      const bool got = queue_.AsyncNext(&tag, &ok, channel_.Deadline(SecondsSince(since))) ==
                       grpc::CompletionQueue::GOT_EVENT;
      if (tag == wanted && got) return ok;
      // Waking long after the deadline means that this process stood still, not the daemon.
      const bool was_suspended = SecondsSince(since) > channel_.server.timeout_seconds + 1;
      const MutexLock lock(mutex_);
      if (got) {
        writing_ = !ok;  // after a failure, for good
        WriteNext();
      } else if (!was_suspended && batches_received < credit_ &&
                 SecondsSince(credited_at_) >= channel_.server.timeout_seconds) {
        timed_out_ = true;
        context_.TryCancel();
      }
      since = Clock::now();
    }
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
    } else if (credit_ > credit_sent_) {
      request.set_credit(credit_sent_ = credit_);
    } else {
      return;
    }
    const grpc::Slice slice(request.SerializeAsString());
    writing_ = true;
    wire_->Write(grpc::ByteBuffer(&slice, 1), &writing_);
  }

  absl::Status Finish() {
    {
      const MutexLock lock(mutex_);
      finished_ = true;
    }
    grpc::Status status;
    wire_->Finish(&status, &status);
    Await(&status, 0);
    if (timed_out_) return channel_.TimedOut();
    return status.ok() ? absl::OkStatus() : channel_.Explain(status);
  }

  const Connection::Channel& channel_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> wire_;
  std::vector<grpc::Slice> slices_;
  std::vector<Bytes> views_;
  Message message_;
  bool timed_out_ = false;

  Mutex mutex_;
  bool writing_ = true;    // also the tag of a write
  bool finished_ = false;  // the reading thread sets it, under the lock
  std::optional<v1::StreamRequest::Start> start_ ABSL_GUARDED_BY(mutex_);
  std::span<const int64_t> indices_ ABSL_GUARDED_BY(mutex_);
  int64_t credit_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t credit_sent_ ABSL_GUARDED_BY(mutex_) = 0;
  Clock::time_point credited_at_ ABSL_GUARDED_BY(mutex_) = Clock::now();
};

// The daemon refuses "..", and dropping one by the text alone goes wrong after a link.
absl::StatusOr<std::string> Absolute(const std::string& path) {
  std::error_code error;
  std::filesystem::path resolved = "/";
  for (const std::filesystem::path& part : std::filesystem::absolute(path, error)) {
    if (part == ".." && !error) {
      resolved = std::filesystem::canonical(resolved, error).parent_path();
    } else if (!part.empty() && part != ".") {
      resolved /= part;
    }
  }
  if (error) return NotFound("{}: {}", Quoted(path), error.message());
  return resolved.string();
}

// Returns the process that gRPC's state belongs to.
pid_t PrepareProcess() {
  // gRPC is never shut down: that can wait ten seconds for one of its threads.
  grpc_init();
  // gRPC mallocs what it receives. Once glibc has seen a block this large freed, it stops
  // handing those pages back to the kernel after every frame.
  void* volatile block = std::malloc(16 * kMiB);
  std::free(block);
  return getpid();
}

grpc::ChannelArguments Arguments() {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(64 * kMiB);  // a large group's description
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // A TCP connection for each loader, so that a stalled one holds up no other.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  return arguments;
}

}  // namespace

Connection::Connection(std::unique_ptr<Channel> channel) : channel_(std::move(channel)) {}
Connection::~Connection() = default;

absl::StatusOr<std::unique_ptr<Connection>> Connection::Open(const Server& server) {
  if (!(server.timeout_seconds > 0))
    return BadArgument("timeout must be above 0, got {}", server.timeout_seconds);
  static const pid_t kOwner = PrepareProcess();
  if (getpid() != kOwner) {
    return Unusable(
        "chunkfeed cannot be used in a child forked from a process that has used it; it needs no "
        "worker processes");
  }
  auto channel = std::make_unique<Channel>(Channel{server});
  if (server.address.empty()) {
    CF_ASSIGN_OR_RETURN(Descriptor socket, ConnectToPrivateDaemon(server.timeout_seconds));
    channel->channel =
        grpc::CreateCustomInsecureChannelFromFd("localhost", socket.Release(), Arguments());
  } else {
    channel->channel =
        grpc::CreateCustomChannel(server.address, grpc::InsecureChannelCredentials(), Arguments());
  }
  return std::unique_ptr<Connection>(new Connection(std::move(channel)));
}

absl::StatusOr<std::string> Connection::Resolve(const std::string& path) const {
  CF_ASSIGN_OR_RETURN(std::string resolved, channel_->server.address.empty()
                                                ? Absolute(path)
                                                : absl::StatusOr<std::string>(path));
  if (Printable(resolved) == resolved) return resolved;
  return BadArgument("{}: a path must be UTF-8, without control characters", Printable(resolved));
}

absl::StatusOr<v1::ListResponse> Connection::List(const v1::ListRequest& request) const {
  return channel_->Ask(&v1::Feed::Stub::List, request);
}

absl::StatusOr<v1::DescribeResponse> Connection::Describe(
    const v1::DescribeRequest& request) const {
  return channel_->Ask(&v1::Feed::Stub::Describe, request);
}

absl::StatusOr<v1::Schema> Connection::Prepare(const v1::Sampling& request) const {
  return channel_->Ask(&v1::Feed::Stub::Prepare, request);
}

std::unique_ptr<Call> Connection::Stream(const v1::StreamRequest::Start& start,
                                         std::span<const int64_t> indices) const {
  return std::make_unique<GrpcCall>(*channel_, start, indices);
}

}  // namespace chunkfeed::client
