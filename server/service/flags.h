#pragma once

#include <string>
#include <variant>
#include <vector>

#include "server/pipeline/engine.h"

namespace chunkfeed::server {

struct Flags {
  std::string root;
  std::vector<std::string> listen;
  std::string io = "auto";
  EngineOptions engine;
  // The listening socket that a client passes to its private daemon.
  int private_socket = -1;
};

// The flags, or the exit status once help or a usage error has been printed.
std::variant<Flags, int> ParseFlags(int argc, char** argv);

}  // namespace chunkfeed::server
