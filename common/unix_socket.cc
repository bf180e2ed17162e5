#include "common/unix_socket.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cstddef>

namespace chunkfeed {
namespace {

constexpr std::string_view kAbstract = "unix-abstract:";

// `attach` is bind or connect.
absl::StatusOr<Descriptor> Attached(std::string_view address,
                                    int (*attach)(int, const sockaddr*, socklen_t)) {
  const std::string text = address.starts_with(kAbstract)
                               ? '\0' + std::string(address.substr(kAbstract.size()))
                               : UnixPath(address);
  sockaddr_un name = {.sun_family = AF_UNIX};
  if (text.empty() || text.size() >= sizeof name.sun_path) {
    return BadArgument("a socket's path must have 1 to {} bytes", sizeof name.sun_path - 1);
  }
  text.copy(name.sun_path, text.size());
  Descriptor result(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!result.valid() || attach(result.get(), reinterpret_cast<const sockaddr*>(&name),
                                offsetof(sockaddr_un, sun_path) + text.size()) != 0) {
    return Unavailable("{}", MessageOf(SystemError(errno)));
  }
  return result;
}

}  // namespace

bool IsUnixAddress(std::string_view address) {
  return address.starts_with("unix:") || address.starts_with(kAbstract);
}

std::string UnixPath(std::string_view address) {
  if (!address.starts_with("unix:")) return "";
  return std::string(address.substr(address.starts_with("unix:///") ? 7 : 5));
}

absl::StatusOr<Descriptor> ConnectUnix(std::string_view address) {
  return Attached(address, connect);
}

absl::StatusOr<Descriptor> ListenUnix(std::string_view address) {
  CF_ASSIGN_OR_RETURN(Descriptor listener, Attached(address, bind));
  if (listen(listener.get(), SOMAXCONN) != 0) return SystemError(errno);
  return listener;
}

}  // namespace chunkfeed
