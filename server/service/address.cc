#include "server/service/address.h"

#include <arpa/inet.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <string>

#include "common/descriptor.h"

namespace chunkfeed::server {

bool IsLocalAddress(std::string_view address) {
  if (address.starts_with("unix:") || address.starts_with("unix-abstract:")) return true;
  if (address.starts_with("dns:///")) address.remove_prefix(7);
  const std::string host(address.substr(0, address.rfind(':')));
  in_addr number = {};
  return host == "localhost" || host == "[::1]" ||
         (inet_pton(AF_INET, host.c_str(), &number) == 1 && ntohl(number.s_addr) >> 24 == 127);
}

bool IsLiveSocket(std::string_view address) {
  if (!address.starts_with("unix:")) return false;
  sockaddr_un name = {.sun_family = AF_UNIX};
  address.substr(5).copy(name.sun_path, sizeof name.sun_path - 1);
  const Descriptor probe(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  return connect(probe.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) == 0;
}

}  // namespace chunkfeed::server
