#pragma once

#include <cstdint>
#include <optional>

#include "server/remote/http/event_loop.h"

struct ssl_st;  // NOLINT(readability-identifier-naming): OpenSSL's name

namespace chunkfeed::server {

// Has OpenSSL take several records of a large body with one system call, where it would make two
// calls for each. libcurl overlooks records that then wait inside OpenSSL, so the loop is told of
// them. That works only in a body of known length, where every record leads to a call of NoteBody.
class TlsReadAhead {
 public:
  TlsReadAhead(EventLoop& loop, EventLoop::Handle handle) : loop_(loop), handle_(handle) {}

  // From the transfer's write callback.
  void NoteBody(int64_t bytes);

 private:
  void Begin();

  EventLoop& loop_;
  const EventLoop::Handle handle_;
  std::optional<int64_t> left_bytes_;  // once the body has begun
  ssl_st* ssl_ = nullptr;              // while it reads ahead
};

}  // namespace chunkfeed::server
