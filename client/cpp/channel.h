// What a Connection's calls share. It has gRPC's headers, so include it sparingly.

#pragma once

#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/impl/codegen/proto_utils.h>

#include <grpcpp/channel.h>
#include "client/cpp/connection.h"
#include "client/cpp/environment.h"
#include "client/cpp/interrupt.h"
#include "client/cpp/private_daemon.h"
#include "common/mutex.h"
#include "common/text.h"
#include "common/unix_socket.h"

namespace chunkfeed::client {

inline std::string Method(const char* name) { return fmt::format("/chunkfeed.v1.Feed/{}", name); }

inline void Drain(grpc::CompletionQueue& queue) {
  queue.Shutdown();
  void* tag = nullptr;
  bool ok = false;
  while (queue.Next(&tag, &ok)) {
  }
}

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
};

}  // namespace chunkfeed::client
