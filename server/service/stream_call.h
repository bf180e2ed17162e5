#pragma once

#include <grpcpp/completion_queue.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/async_stream.h>
#include <grpcpp/support/byte_buffer.h>

#include "server/service/messages.h"
#include "server/service/unix_door.h"

namespace chunkfeed::server {

grpc::Status ToGrpc(const absl::Status& status);

// One Stream RPC. It has a completion queue of its own and is driven by one thread, so
// that a slow mount or a slow client holds up no other call, and sending uses many cores.
class StreamCall {
 public:
  StreamCall(const Folder& root, Engine& engine, const UnixDoor& door);
  ~StreamCall();

  // Call one of these once gRPC has matched the call. They return when it is over.
  void Serve();
  void Finish(const absl::Status& status);

  // For gRPC to match a call with.
  grpc::CompletionQueue queue;
  grpc::ServerContext context;
  grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer> wire{&context};

 private:
  absl::Status Open();
  absl::StatusOr<IndexList> ReceiveIndices(int64_t count);
  absl::Status Confirm();
  absl::Status SendAll();
  absl::Status SendPiece(const std::shared_ptr<const Piece>& piece);
  absl::Status NotePlaced(const Piece& piece);

  absl::Status Send(v1::StreamResponse head, std::vector<grpc::Slice> payload);

  void StartRead();
  absl::StatusOr<v1::StreamRequest> TakeRequest();
  absl::Status TakeCredit();
  void Poll(Clock::duration longest = std::chrono::hours(1));

  const Folder& root_;
  Engine& engine_;
  const UnixDoor& door_;
  std::shared_ptr<PieceSource> stream_;
  std::optional<v1::Sampling> unconfirmed_;  // an early stream's
  bool asked_to_confirm_ = false;
  std::shared_ptr<ClientMemory> client_memory_;
  // Written into the client's memory, and not yet reported.
  std::vector<Piece::Segment> placed_;
  int64_t placed_bytes_ = 0;
  bool batch_placed_ = false;
  grpc::ByteBuffer incoming_;
  double network_seconds_ = 0;

  // Each is the tag of an operation, and says how that stands.
  enum class Operation : uint8_t { kPending, kDone, kFailed };
  Operation read_ = Operation::kFailed;
  Operation write_ = Operation::kDone;
  Operation call_ = Operation::kPending;
};

}  // namespace chunkfeed::server
