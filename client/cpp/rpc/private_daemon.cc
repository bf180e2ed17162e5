#include "client/cpp/rpc/private_daemon.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>
#include <thread>

#include "client/cpp/base/socket_wait.h"
#include "common/hash.h"
#include "common/module.h"
#include "common/mutex.h"
#include "common/variable.h"

namespace chunkfeed::client {
namespace {

namespace fs = std::filesystem;

std::string FindProgram() {
  if (std::string chosen = Variable("CHUNKFEED_DAEMON"); !chosen.empty()) return chosen;
  const fs::path here = OwnFolder();
  for (const char* relative :
       {"chunkfeedd", "bin/chunkfeedd", "../bin/chunkfeedd", "../../bin/chunkfeedd"}) {
    const fs::path path = (here / relative).lexically_normal();
    if (!here.empty() && access(path.c_str(), X_OK) == 0) return path;
  }
  return "chunkfeedd";
}

// Clients may share a daemon only if they see the same files and the same processes.
sockaddr_un SocketName(const std::string& job, const std::string& program, uint64_t salt) {
  uint64_t hash = ExtendWithText(ExtendWithText(salt, job), program + CHUNKFEED_VERSION);
  for (const char* link : {"/proc/self/ns/mnt", "/proc/self/ns/pid"}) {
    std::error_code ignored;
    hash = ExtendWithText(hash, fs::read_symlink(link, ignored).string());
  }
  sockaddr_un name = {.sun_family = AF_UNIX};
  fmt::format("chunkfeed-{}-{:016x}", geteuid(), hash)
      .copy(&name.sun_path[1], sizeof name.sun_path - 1);
  return name;
}

Descriptor NewSocket() {
  return Descriptor(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

// The program forks and its first process ends at once, so there is none to reap later.
absl::Status Spawn(std::string program, const Descriptor& listener) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, listener.get(), 3);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  std::string root = "--root=/";
  std::string socket = "--private-socket=3";
  const std::array<char*, 4> arguments = {program.data(), root.data(), socket.data(), nullptr};
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, program.c_str(), &files, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) {
    return Unusable("cannot start {}: {}; put chunkfeedd on PATH, or name it in CHUNKFEED_DAEMON",
                    program, MessageOf(SystemError(error)));
  }
  while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
  return absl::OkStatus();
}

bool ListenerIsOurs(const Descriptor& socket) {
  ucred peer = {};
  socklen_t size = sizeof peer;
  return getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == geteuid();
}

}  // namespace

// Whoever binds the name first starts the daemon, and the others queue on it meanwhile.
absl::StatusOr<Descriptor> ConnectToPrivateDaemon(const std::string& job, double timeout_seconds) {
  const std::string program = FindProgram();
  const Clock::time_point start = Clock::now();
  for (uint64_t salt = 0; SecondsSince(start) < timeout_seconds;) {
    const sockaddr_un name = SocketName(job, program, salt);
    const auto* address = reinterpret_cast<const sockaddr*>(&name);
    Descriptor listener = NewSocket();
    Descriptor socket = NewSocket();
    if (!socket.valid() || !listener.valid())
      return Within("cannot make a socket", SystemError(errno));
    const bool first =
        bind(listener.get(), address, sizeof name) == 0 && listen(listener.get(), SOMAXCONN) == 0;
    const bool connected = connect(socket.get(), address, sizeof name) == 0;
    if (first && connected) CF_RETURN_IF_ERROR(Spawn(program, listener));
    listener = Descriptor();
    if (connected && !ListenerIsOurs(socket)) {
      ++salt;
    } else if (connected) {
      CF_RETURN_IF_ERROR(Within("the private daemon", AwaitInput(socket, timeout_seconds)));
      char greeting = 0;
      if (read(socket.get(), &greeting, 1) == 1) return socket;
      if (first)
        return Unusable("the private daemon, {}, did not start; see its message above", program);
    }
    // Another client is about to listen, or a daemon is just ending.
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return TimedOut("the private daemon did not answer in {} s", timeout_seconds);
}

}  // namespace chunkfeed::client
