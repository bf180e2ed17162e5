#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/descriptor.h"
#include "server/pipeline/engine.h"

namespace chunkfeed::server {

// The gRPC server. Destroying it cancels all calls and waits for them.
class Daemon {
 public:
  // Serves `root` until destroyed. `engine` must outlive it.
  static absl::StatusOr<std::unique_ptr<Daemon>> Start(const Folder& root, Engine& engine,
                                                       const std::vector<std::string>& addresses);
  ~Daemon();

  // As given, with a port of 0 replaced by the one chosen.
  const std::vector<std::string>& addresses() const { return addresses_; }

  // Also serves a socket that is already connected.
  void Adopt(Descriptor socket);

 private:
  class Server;

  Daemon() = default;

  std::vector<std::string> addresses_;
  std::unique_ptr<Server> server_;
};

}  // namespace chunkfeed::server
