#include "client/cpp/connection.h"

#include <grpc/grpc.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/create_channel_posix.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/impl/codegen/proto_utils.h>

#include <filesystem>

#include "client/cpp/environment.h"
#include "client/cpp/forks.h"
#include "client/cpp/interrupt.h"
#include "client/cpp/private_daemon.h"
#include "common/mutex.h"
#include "common/size.h"
#include "common/text.h"
#include "common/unix_socket.h"

namespace chunkfeed::client {

namespace {

std::string Method(const char* name) { return fmt::format("/chunkfeed.v1.Feed/{}", name); }

void Drain(grpc::CompletionQueue& queue) {
  queue.Shutdown();
  void* tag = nullptr;
  bool ok = false;
  while (queue.Next(&tag, &ok)) {
  }
}

}  // namespace

struct Connection::Channel {
  Server server;
  std::string job = JobName();
  std::shared_ptr<grpc::Channel> channel;

  std::string Name() const {
    return server.address.empty() ? "the private daemon"
                                  : "the daemon at " + Printable(server.address);
  }

  bool is_local() const { return server.address.empty() || IsUnixAddress(server.address); }

  // For a local daemon.
  absl::StatusOr<Descriptor> Dial() const {
    if (server.address.empty()) return ConnectToPrivateDaemon(job, server.timeout_seconds);
    return Within("cannot reach " + Name(), ConnectUnix(server.address));
  }

  absl::Status Stalled() const {
    return TimedOut("{} made no progress for {} s", Name(), server.timeout_seconds);
  }

  absl::Status Explain(const grpc::Status& status) const {
    const std::string message = Printable(status.error_message());
    switch (status.error_code()) {
      case grpc::StatusCode::CANCELLED:
      case grpc::StatusCode::UNAVAILABLE:
      case grpc::StatusCode::UNKNOWN:
        return Unavailable("cannot reach {}: {}", Name(), message);
      default:
        return {static_cast<absl::StatusCode>(status.error_code()),
                message.empty() ? Name() + " refused the request" : message};
    }
  }

  template <typename Response, typename Request>
  absl::StatusOr<Response> Ask(const char* method, const Request& request) const {
    grpc::CompletionQueue queue;
    grpc::ClientContext context;
    Response response;
    grpc::Status status;
    const auto call = grpc::TemplatedGenericStub<Request, Response>(channel).PrepareUnaryCall(
        &context, Method(method), request, &queue);
    call->StartCall();
    call->Finish(&response, &status, &status);
    absl::Status given_up;
    void* tag = nullptr;
    bool ok = false;
    for (const Clock::time_point start = Clock::now();
         queue.AsyncNext(&tag, &ok, std::chrono::system_clock::now() + kInterruptTick) !=
         grpc::CompletionQueue::GOT_EVENT;) {
      given_up.Update(InterruptScope::Check());
      if (SecondsSince(start) > server.timeout_seconds) given_up.Update(Stalled());
      if (!given_up.ok()) context.TryCancel();
    }
    Drain(queue);
    CF_RETURN_IF_ERROR(given_up);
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
    wire_ = grpc::GenericStub(channel.channel).PrepareCall(&context_, Method("Stream"), &queue_);
    wire_->StartCall(&writing_);
  }

  ~GrpcCall() override {
    context_.TryCancel();
    if (!finished_) Finish().IgnoreError();
    Drain(queue_);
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

  void CreditRegions(std::span<const uint64_t> regions) override {
    const MutexLock lock(mutex_);
    regions_.insert(regions_.end(), regions.begin(), regions.end());
    credit_sent_ = credit_ += std::ssize(regions);
    credited_at_ = Clock::now();
    WriteNext();
  }

  void Cancel() override { context_.TryCancel(); }

 private:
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
        writing_ = !ok;  // after a failure, for good
        WriteNext();
      } else if (batches_received < credit_ &&
                 SecondsSince(std::max(since, credited_at_)) >= channel_.server.timeout_seconds) {
        GiveUp(channel_.Stalled());
      }
    }
  }

  void GiveUp(const absl::Status& reason) {
    given_up_.Update(reason);
    if (!reason.ok()) context_.TryCancel();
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
    } else if (!regions_.empty()) {
      request.mutable_credit_regions()->mutable_regions()->Add(regions_.begin(), regions_.end());
      regions_.clear();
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
    CF_RETURN_IF_ERROR(given_up_);
    return status.ok() ? absl::OkStatus() : channel_.Explain(status);
  }

  const Connection::Channel& channel_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> wire_;
  std::vector<grpc::Slice> slices_;
  std::vector<Bytes> views_;
  Message message_;
  absl::Status given_up_;
  Clock::time_point asked_at_ = Clock::now();  // about an interrupt

  Mutex mutex_;
  bool writing_ = true;    // also the tag of a write
  bool finished_ = false;  // the reading thread sets it, under the lock
  std::optional<v1::StreamRequest::Start> start_ ABSL_GUARDED_BY(mutex_);
  std::span<const int64_t> indices_ ABSL_GUARDED_BY(mutex_);
  std::vector<uint64_t> regions_ ABSL_GUARDED_BY(mutex_);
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

void PrepareProcess() {
  // gRPC is never shut down: that can wait ten seconds for one of its threads.
  grpc_init();
  // gRPC mallocs what it receives. Once glibc has seen a block this large freed, it stops
  // handing those pages back to the kernel after every frame.
  void* volatile block = std::malloc(16 * kMiB);
  std::free(block);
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
  CF_RETURN_IF_ERROR(CheckNotForked());
  static std::once_flag prepared;
  std::call_once(prepared, PrepareProcess);
  auto channel = std::make_unique<Channel>(Channel{server});
  if (channel->is_local()) {
    CF_ASSIGN_OR_RETURN(Descriptor socket, channel->Dial());
    channel->channel =
        grpc::CreateCustomInsecureChannelFromFd("localhost", socket.Release(), Arguments());
  } else {
    channel->channel =
        grpc::CreateCustomChannel(server.address, grpc::InsecureChannelCredentials(), Arguments());
  }
  return std::unique_ptr<Connection>(new Connection(std::move(channel)));
}

bool Connection::is_of_another_job() const {
  return channel_->server.address.empty() && channel_->job != JobName();
}

absl::StatusOr<std::shared_ptr<MemoryLink>> Connection::OpenMemoryLink() const {
  if (!channel_->is_local()) return nullptr;
  CF_ASSIGN_OR_RETURN(Descriptor socket, channel_->Dial());
  const auto link = MemoryLink::Open(std::move(socket), channel_->server.timeout_seconds,
                                     !channel_->server.address.empty());
  if (absl::IsDeadlineExceeded(link.status())) return channel_->Stalled();
  return link.ok() || absl::IsAborted(link.status()) ? link : nullptr;
}

absl::StatusOr<std::string> Connection::Resolve(const std::string& path) const {
  CF_ASSIGN_OR_RETURN(std::string resolved, channel_->server.address.empty()
                                                ? Absolute(path)
                                                : absl::StatusOr<std::string>(path));
  if (Printable(resolved) == resolved) return resolved;
  return BadArgument("{}: a path must be UTF-8, without control characters", Printable(resolved));
}

absl::StatusOr<v1::ListResponse> Connection::List(const v1::ListRequest& request) const {
  return channel_->Ask<v1::ListResponse>("List", request);
}

absl::StatusOr<v1::DescribeResponse> Connection::Describe(
    const v1::DescribeRequest& request) const {
  return channel_->Ask<v1::DescribeResponse>("Describe", request);
}

absl::StatusOr<v1::Schema> Connection::Prepare(const v1::Sampling& request) const {
  return channel_->Ask<v1::Schema>("Prepare", request);
}

std::unique_ptr<Call> Connection::Stream(const v1::StreamRequest::Start& start,
                                         std::span<const int64_t> indices) const {
  return std::make_unique<GrpcCall>(*channel_, start, indices);
}

}  // namespace chunkfeed::client
