#include "client/cpp/rpc/connection.h"

#include <optional>

#include "client/cpp/base/progress_line.h"
#include "client/cpp/rpc/channel.h"
#include "common/size.h"

namespace chunkfeed::client {
namespace {

// Sends one request, and calls `take` with each response. The timeout runs between them.
template <typename Response>
absl::Status Listen(const Connection::Channel& channel, const char* method,
                    const google::protobuf::Message& request,
                    absl::FunctionRef<void(Response&)> take) {
  if (request.ByteSizeLong() > kMostRequestBytes)
    return BadArgument("the request takes {}, and the limit is 64MiB",
                       FormatSize(static_cast<int64_t>(request.ByteSizeLong())));
  grpc::CompletionQueue queue;
  grpc::ClientContext context;
  absl::Status given_up;
  const auto await = [&] {
    void* tag = nullptr;
    bool ok = false;
    const Clock::time_point start = Clock::now();
    do {
      given_up.Update(InterruptScope::Check());
      if (SecondsSince(start) > channel.server.timeout_seconds) given_up.Update(channel.Stalled());
      if (!given_up.ok()) context.TryCancel();
    } while (queue.AsyncNext(&tag, &ok, std::chrono::system_clock::now() + kInterruptTick) !=
             grpc::CompletionQueue::GOT_EVENT);
    return ok;
  };
  const auto call = channel.NewCall(method, context, queue);
  call->StartCall(&queue);
  bool open = await();
  const grpc::Slice slice(request.SerializeAsString());
  if (open) {
    call->WriteLast(grpc::ByteBuffer(&slice, 1), {}, &queue);
    await();  // a refusal's reason comes with the status
  }
  while (open) {
    grpc::ByteBuffer buffer;
    call->Read(&buffer, &queue);
    open = await();
    Response response;
    if (!open || !given_up.ok()) continue;
    grpc::ProtoBufferReader reader(&buffer);
    if (reader.status().ok() && response.ParseFromZeroCopyStream(&reader)) {
      take(response);
    } else {
      given_up = Damaged("{} sent a malformed message", channel.Name());
    }
  }
  grpc::Status status;
  call->Finish(&status, &queue);
  await();
  Drain(queue);
  CF_RETURN_IF_ERROR(given_up);
  return status.ok() ? absl::OkStatus() : channel.Explain(status);
}

template <typename Response>
absl::StatusOr<Response> Ask(const Connection::Channel& channel, const char* method,
                             const google::protobuf::Message& request) {
  Response answer;
  CF_RETURN_IF_ERROR(Listen<Response>(channel, method, request,
                                      [&](Response& response) { answer.Swap(&response); }));
  return answer;
}

}  // namespace

Connection::Connection(std::unique_ptr<Channel> channel) : channel_(std::move(channel)) {}

// gRPC 1.51 keeps a connection for good if its channel goes during the handshake, and then cannot
// shut down for a fork. A stream may end while its further connections are still opening.
Connection::~Connection() {
  constexpr std::chrono::milliseconds kHandshakeTime(250);
  grpc::Channel& channel = *channel_->channel;
  if (channel.GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_CONNECTING)
    channel.WaitForStateChange(GRPC_CHANNEL_CONNECTING,
                               std::chrono::system_clock::now() + kHandshakeTime);
}

absl::StatusOr<std::unique_ptr<Connection>> Connection::Open(const Server& server,
                                                             const Address& address) {
  CF_RETURN_IF_ERROR(CheckNotForked());
  std::unique_ptr<Channel> channel(
      new Channel{server, address, address.target.empty() ? JobName() : ""});
  CF_RETURN_IF_ERROR(channel->Open());
  return std::unique_ptr<Connection>(new Connection(std::move(channel)));
}

const Address& Connection::address() const { return channel_->address; }

bool Connection::is_local() const { return channel_->is_local(); }

bool Connection::is_of_another_job() const {
  return channel_->is_private() && channel_->job != JobName();
}

absl::StatusOr<std::shared_ptr<MemoryLink>> Connection::OpenMemoryLink() const {
  if (!channel_->is_local()) return nullptr;
  CF_ASSIGN_OR_RETURN(Descriptor socket, channel_->Dial());
  const auto link = MemoryLink::Open(std::move(socket), channel_->server.timeout_seconds,
                                     !channel_->is_private());
  if (absl::IsDeadlineExceeded(link.status())) return channel_->Stalled();
  return link.ok() || absl::IsAborted(link.status()) ? link : nullptr;
}

absl::StatusOr<v1::ListResponse> Connection::List(const v1::ListRequest& request) const {
  return Ask<v1::ListResponse>(*channel_, "List", request);
}

absl::StatusOr<v1::DescribeResponse> Connection::Describe(
    const v1::DescribeRequest& request) const {
  return Ask<v1::DescribeResponse>(*channel_, "Describe", request);
}

absl::StatusOr<v1::Schema> Connection::Prepare(const v1::Sampling& request,
                                               const std::function<void()>& on_progress) const {
  std::optional<v1::Schema> schema;
  ProgressLine line;
  const absl::Status status = Listen<v1::PrepareProgress>(
      *channel_, "PrepareWithProgress", request, [&](v1::PrepareProgress& some) {
        if (some.has_schema()) schema = std::move(*some.mutable_schema());
        if (on_progress && !schema) on_progress();
        if (some.chunks() > 0) {
          line.ShowScan("min_valid", some.chunks_done(), some.chunks());
        } else if (some.names_listed() > 0) {
          line.Show(fmt::format("{} files listed so far", some.names_listed()));
        }
      });
  // An older daemon lacks that call. Any other cause of this code will come again.
  if (absl::IsUnimplemented(status)) return Ask<v1::Schema>(*channel_, "Prepare", request);
  CF_RETURN_IF_ERROR(status);
  if (!schema) return Damaged("{} sent no schema", channel_->Name());
  channel_->takes_masks = schema->daemon().takes_masks();
  return *std::move(schema);
}

absl::StatusOr<v1::StatusResponse> Connection::Status() const {
  return Ask<v1::StatusResponse>(*channel_, "GetStatus", v1::StatusRequest());
}

absl::Status Connection::Files(const v1::Dataset& request,
                               absl::FunctionRef<void(v1::FilesResponse&)> take) const {
  return Listen(*channel_, "Files", request, take);
}

absl::Status Connection::Statistics(const v1::StatisticsRequest& request,
                                    absl::FunctionRef<void(v1::StatisticsResponse&)> take) const {
  return Listen(*channel_, "Statistics", request, take);
}

absl::Status Connection::Verify(const v1::VerifyRequest& request,
                                absl::FunctionRef<void(v1::VerifyResponse&)> take) const {
  return Listen(*channel_, "Verify", request, take);
}

}  // namespace chunkfeed::client
