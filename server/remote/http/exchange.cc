#include "server/remote/http/exchange.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <netdb.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "common/size.h"
#include "common/text.h"

namespace chunkfeed::server {
namespace {

constexpr size_t kMostHeaders = 256;

// IANA's special-purpose blocks, as an address and the length of its prefix.
constexpr auto kSpecialIpv4 = std::to_array<std::pair<uint32_t, int>>({{0x00000000, 8},
                                                                       {0x0a000000, 8},
                                                                       {0x64400000, 10},
                                                                       {0x7f000000, 8},
                                                                       {0xa9fe0000, 16},
                                                                       {0xac100000, 12},
                                                                       {0xc0000000, 24},
                                                                       {0xc0a80000, 16},
                                                                       {0xc6120000, 15},
                                                                       {0xe0000000, 3}});

std::string Stripped(std::string_view text) {
  return std::string(absl::StripAsciiWhitespace({text.data(), text.size()}));
}

// Calls into a library of C take their argument back as void*.
Exchange& Own(void* exchange) { return *static_cast<Exchange*>(exchange); }

// Takes a reply that nobody wants, as long as that is cheaper than a new connection.
class Discarder final : public Exchange::Listener {
 public:
  Discarder(EventLoop& loop, Exchange& exchange) : loop_(loop) {
    const bool waits = --loop.spare_connections >= 0 && exchange.was_sent();
    timer_ = loop.After(std::chrono::seconds(waits ? 2 : 0), [&exchange] { exchange.Cancel(); });
  }
  ~Discarder() override {
    loop_.Cancel(timer_);
    ++loop_.spare_connections;
  }

  bool OnHead(Exchange& exchange) override {
    return ParseNumber<int64_t>(exchange.head()["content-length"]).value_or(0) <= room_bytes_;
  }
  bool OnBody(Exchange& /*exchange*/, Bytes bytes) override {
    return (room_bytes_ -= std::ssize(bytes)) >= 0;
  }
  void OnEnd(Exchange& /*exchange*/, absl::Status /*status*/) override {}

 private:
  EventLoop& loop_;
  EventLoop::Timer timer_;
  int64_t room_bytes_ = 256 * kKiB;
};

}  // namespace

bool IsPublicAddress(const char* address) {
  if (in_addr four = {}; inet_pton(AF_INET, address, &four) == 1) {
    return std::ranges::none_of(kSpecialIpv4, [&](const auto& block) {
      return (ntohl(four.s_addr) ^ block.first) >> (32 - block.second) == 0;
    });
  }
  in6_addr six = {};
  return inet_pton(AF_INET6, address, &six) == 1 && six.s6_addr[0] >> 5 == 1;  // 2000::/3
}

Exchange* Exchange::Start(EventLoop& loop, const Network& network, const HttpRequest& request,
                          std::shared_ptr<Listener> listener) {
  std::unique_ptr<Exchange> owner(new Exchange(loop, std::move(listener)));
  Exchange* exchange = owner.get();
  exchange->SetRequest(request);
  exchange->SetNetwork(network, request);
  loop.Add(exchange->handle_, [owner = std::move(owner)](int code) {
    owner->listener_->OnEnd(*owner, owner->StatusOf(code));
  });
  return exchange;
}

Exchange::~Exchange() { curl_slist_free_all(headers_); }

void Exchange::Abandon() { listener_ = std::make_shared<Discarder>(loop_, *this); }

void Exchange::SetRequest(const HttpRequest& request) {
  static_assert(sizeof error_ >= CURL_ERROR_SIZE);
  authority_ = request.url.authority;
  for (const auto& [name, value] : request.headers) {
    // A line break in a token would begin another header.
    const std::string line = name + ": " + value.substr(0, value.find_first_of("\r\n"));
    headers_ = curl_slist_append(headers_, line.c_str());
  }
  curl_easy_setopt(handle_, CURLOPT_URL, request.url.Whole().c_str());
  curl_easy_setopt(handle_, CURLOPT_HTTPHEADER, headers_);
  curl_easy_setopt(handle_, CURLOPT_USERAGENT, "chunkfeed/" CHUNKFEED_VERSION);
  if (request.method != std::string_view("GET")) {
    curl_easy_setopt(handle_, CURLOPT_COPYPOSTFIELDS, request.body.c_str());
    curl_easy_setopt(handle_, CURLOPT_CUSTOMREQUEST, request.method);
  }
  curl_easy_setopt(handle_, CURLOPT_ERRORBUFFER, error_.data());
  curl_easy_setopt(handle_, CURLOPT_HEADERDATA, this);
  const auto take_header = [](char* data, size_t, size_t bytes, void* self) {
    return Own(self).TakeHeader({data, bytes}) ? bytes : CURL_WRITEFUNC_ERROR;
  };
  curl_easy_setopt(handle_, CURLOPT_HEADERFUNCTION, +take_header);
  curl_easy_setopt(handle_, CURLOPT_WRITEDATA, this);
  const auto take_body = [](char* data, size_t, size_t bytes, void* self) {
    Exchange& own = Own(self);
    own.read_ahead_.NoteBody(static_cast<int64_t>(bytes));
    own.aborted_ = !own.has_head_ || !own.listener_->OnBody(own, AsBytes({data, bytes}));
    return own.aborted_ ? CURL_WRITEFUNC_ERROR : bytes;
  };
  curl_easy_setopt(handle_, CURLOPT_WRITEFUNCTION, +take_body);
}

void Exchange::SetNetwork(const Network& network, const HttpRequest& request) {
  const auto text_or_null = [](const std::string& text) {
    return text.empty() ? nullptr : text.c_str();
  };
  curl_easy_setopt(handle_, CURLOPT_PROTOCOLS_STR, "http,https");
  // HTTP/2 would put all the requests on one TCP connection.
  curl_easy_setopt(handle_, CURLOPT_HTTP_VERSION, int64_t{CURL_HTTP_VERSION_1_1});
  curl_easy_setopt(handle_, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(handle_, CURLOPT_PATH_AS_IS, 1L);
  // TLS gives 16 KiB at a time, and each transfer has a buffer of its own outside --memory.
  if (request.url.scheme == "http") curl_easy_setopt(handle_, CURLOPT_BUFFERSIZE, 128 * kKiB);
  curl_easy_setopt(handle_, CURLOPT_FRESH_CONNECT, request.new_connection ? 1L : 0L);
  // A bucket's name has many addresses, and connections should not pile on one.
  curl_easy_setopt(handle_, CURLOPT_DNS_SHUFFLE_ADDRESSES, 1L);
  curl_easy_setopt(handle_, CURLOPT_DNS_CACHE_TIMEOUT, 2L);
  curl_easy_setopt(handle_, CURLOPT_CAINFO, text_or_null(network.ca_file));
  authorities_ = network.ca_file + network.ca_folder;
  curl_easy_setopt(handle_, CURLOPT_CAPATH, text_or_null(network.ca_folder));

  const std::string& proxy =
      request.url.scheme == "https" ? network.https_proxy : network.http_proxy;
  curl_easy_setopt(handle_, CURLOPT_PROXY, proxy.c_str());
  curl_easy_setopt(handle_, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  // Behind a proxy only the proxy knows the address, so such a request must not go round it.
  curl_easy_setopt(handle_, CURLOPT_NOPROXY, request.public_only ? "" : network.no_proxy.c_str());
  has_proxy_password_ = proxy.find('@') != std::string::npos;
  public_only_ = request.public_only && proxy.empty();
  curl_easy_setopt(handle_, CURLOPT_OPENSOCKETDATA, this);
  const auto open_socket = [](void* self, curlsocktype, curl_sockaddr* to) {
    std::array<char, NI_MAXHOST> host = {};
    getnameinfo(&to->addr, to->addrlen, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
    if (!Own(self).Admits(host.data())) return CURL_SOCKET_BAD;
    return socket(to->family, to->socktype | SOCK_CLOEXEC, to->protocol);
  };
  curl_easy_setopt(handle_, CURLOPT_OPENSOCKETFUNCTION, +open_socket);
  // This one also sees a connection that is used again.
  curl_easy_setopt(handle_, CURLOPT_PREREQDATA, this);
  const auto before_sending = [](void* self, char* address, char*, int, int) {
    Own(self).sent_at_ = Clock::now();
    return Own(self).Admits(address) ? CURL_PREREQFUNC_OK : CURL_PREREQFUNC_ABORT;
  };
  curl_easy_setopt(handle_, CURLOPT_PREREQFUNCTION, +before_sending);
}

bool Exchange::Admits(const char* address) {
  const bool admitted = !public_only_ || IsPublicAddress(address);
  refused_address_ = refused_address_ || !admitted;
  return admitted;
}

bool Exchange::TakeHeader(std::string_view line) {
  if (has_head_) return true;  // a trailer
  if (line.starts_with("HTTP/")) {
    head_ = {ParseNumber<int>(line.substr(line.find(' ') + 1, 3)).value_or(0)};
  } else if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
    head_.headers.emplace_back(absl::AsciiStrToLower(Stripped(line.substr(0, colon))),
                               Stripped(line.substr(colon + 1)));
  } else if (head_.status >= 200 && (line == "\r\n" || line == "\n")) {
    has_head_ = true;
    aborted_ = !listener_->OnHead(*this);
  }
  return !aborted_ && head_.headers.size() <= kMostHeaders;
}

absl::Status Exchange::StatusOf(int curl_code) const {
  if (aborted_) return absl::AbortedError("the reply was not wanted");
  const auto code = static_cast<CURLcode>(curl_code);
  if (code == CURLE_OK && has_head_) return absl::OkStatus();
  if (refused_address_) return Forbidden("{} has no public address", Printable(authority_));
  // curl may quote the proxy's URL, with its password.
  const bool has_detail = error_[0] != '\0' && !has_proxy_password_;
  const std::string cause = Printable(has_detail ? error_.data() : curl_easy_strerror(code));
  switch (code) {
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
      return Unusable(
          "the certificate of {} cannot be verified against {}: {}; SSL_CERT_FILE, or for S3 first "
          "AWS_CA_BUNDLE, may name other authorities",
          Printable(authority_), Printable(authorities_), cause);
    case CURLE_WRITE_ERROR:
      return Unusable("{} sent over {} headers", Printable(authority_), kMostHeaders);
    case CURLE_URL_MALFORMAT:
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_WEIRD_SERVER_REPLY:
      return Unusable("{}: {}", Printable(authority_), curl_easy_strerror(code));
    default:
      return Unavailable("{}: {}", Printable(authority_), cause);
  }
}

}  // namespace chunkfeed::server
