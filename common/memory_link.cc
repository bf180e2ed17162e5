#include "common/memory_link.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>

namespace chunkfeed {
namespace {

struct Envelope {
  explicit Envelope(uint64_t& region) : body{&region, sizeof region} {}

  iovec body;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  // The exact length, since the padding would let in a second descriptor.
  msghdr header = {.msg_iov = &body,
                   .msg_iovlen = 1,
                   .msg_control = control.data(),
                   .msg_controllen = CMSG_LEN(sizeof(int))};
};

}  // namespace

bool SendMemoryNote(const Descriptor& socket, uint64_t region, int memory) {
  Envelope envelope(region);
  cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
  rights->cmsg_len = CMSG_LEN(sizeof memory);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(rights), &memory, sizeof memory);
  if (memory < 0) envelope.header.msg_controllen = 0;
  return sendmsg(socket.get(), &envelope.header, MSG_NOSIGNAL | MSG_DONTWAIT) == sizeof region;
}

absl::StatusOr<std::optional<MemoryNote>> ReceiveMemoryNote(const Descriptor& socket) {
  MemoryNote note;
  Envelope envelope(note.region);
  const ssize_t count = recvmsg(socket.get(), &envelope.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (count < 0 && errno == EAGAIN) return std::nullopt;
  if (count < 0) return SystemError(errno);
  const cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
  if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS &&
      rights->cmsg_len == CMSG_LEN(sizeof(int))) {
    int memory = -1;
    std::memcpy(&memory, CMSG_DATA(rights), sizeof memory);
    note.memory = Descriptor(memory);
  }
  if (count != sizeof note.region) return Unavailable("the memory link has closed");
  return note;
}

}  // namespace chunkfeed
