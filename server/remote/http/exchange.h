#pragma once

#include <array>
#include <memory>
#include <string>

#include "common/bytes.h"
#include "server/remote/http/event_loop.h"
#include "server/remote/http/message.h"
#include "server/remote/http/tls_read_ahead.h"

struct curl_slist;  // NOLINT(readability-identifier-naming): curl's name

namespace chunkfeed::server {

// One HTTP request and its reply. It follows no redirect, and tries once. For a loop's own thread.
class Exchange {
 public:
  // False from the first two ends the exchange, with kAborted.
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual bool OnHead(Exchange& exchange) = 0;
    virtual bool OnBody(Exchange& exchange, Bytes bytes) = 0;
    // The last call. kUnavailable is a fault of the network that may pass.
    virtual void OnEnd(Exchange& exchange, absl::Status status) = 0;
  };

  // The result lasts, and keeps the listener, until OnEnd has returned or Cancel is called.
  static Exchange* Start(EventLoop& loop, const Network& network, const HttpRequest& request,
                         std::shared_ptr<Listener> listener);
  ~Exchange();

  // Not from inside OnHead or OnBody.
  void Cancel() { loop_.Remove(handle_); }

  // The listener gets no more calls. A short reply that comes soon is still read, since cutting it
  // off would cost the connection, and a TLS handshake for the next. Not from inside this
  // exchange's own OnHead or OnBody.
  void Abandon();

  const HttpHead& head() const { return head_; }
  Clock::time_point started_at() const { return started_at_; }
  // From when it was sent, which leaves connecting out, until now.
  double SecondsSinceSent() const { return SecondsSince(sent_at_); }
  bool was_sent() const { return sent_at_ != started_at_; }

 private:
  Exchange(EventLoop& loop, std::shared_ptr<Listener> listener)
      : loop_(loop), listener_(std::move(listener)), handle_(loop.NewHandle()) {}

  void SetRequest(const HttpRequest& request);
  void SetNetwork(const Network& network, const HttpRequest& request);
  bool TakeHeader(std::string_view line);
  bool Admits(const char* address);
  absl::Status StatusOf(int curl_code) const;

  EventLoop& loop_;
  std::shared_ptr<Listener> listener_;
  const EventLoop::Handle handle_;
  TlsReadAhead read_ahead_{loop_, handle_};
  const Clock::time_point started_at_ = Clock::now();
  Clock::time_point sent_at_ = started_at_;
  curl_slist* headers_ = nullptr;
  std::string authority_;
  std::string authorities_;
  bool public_only_ = false;
  bool has_proxy_password_ = false;
  bool refused_address_ = false;
  bool aborted_ = false;
  bool has_head_ = false;
  HttpHead head_;
  std::array<char, 256> error_ = {};
};

// Whether an IPv4 or IPv6 address, as text, is one of the internet's.
bool IsPublicAddress(const char* address);

}  // namespace chunkfeed::server
