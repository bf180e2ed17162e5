#include "server/remote/http/tls_read_ahead.h"

#include <curl/curl.h>
#include <openssl/ssl.h>

#include <string>

#include "common/size.h"

namespace chunkfeed::server {
namespace {

// The buffer lies outside --memory, so it has to be small beside the body, which lies inside.
constexpr int64_t kBufferBytes = 96 * kKiB;
constexpr int64_t kLeastBodyBytes = 512 * kKiB;

// libcurl may have been built with another TLS library, or another copy of this one.
bool CurlHasOurOpenSsl() {
  const char* theirs = curl_version_info(CURLVERSION_NOW)->ssl_version;
  return theirs != nullptr &&
         theirs == "OpenSSL/" + std::string(OpenSSL_version(OPENSSL_VERSION_STRING));
}

}  // namespace

void TlsReadAhead::Begin() {
  static const bool kIsPossible = CurlHasOurOpenSsl();
  curl_off_t length = -1;
  curl_easy_getinfo(handle_, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
  left_bytes_ = length;
  const curl_tlssessioninfo* tls = nullptr;
  if (!kIsPossible || length < kLeastBodyBytes ||
      curl_easy_getinfo(handle_, CURLINFO_TLS_SSL_PTR, &tls) != CURLE_OK ||
      tls->internals == nullptr)
    return;
  ssl_ = static_cast<SSL*>(tls->internals);
  SSL_set_default_read_buffer_len(ssl_, kBufferBytes);
  SSL_set_read_ahead(ssl_, 1);
}

// libcurl closes a connection whose body has not come to its end, so only a whole one resets it.
void TlsReadAhead::NoteBody(int64_t bytes) {
  if (!left_bytes_) Begin();
  if (ssl_ == nullptr) return;
  if ((left_bytes_.value() -= bytes) > 0) {
    if (SSL_has_pending(ssl_) == 1) loop_.ReadAgain(handle_);
    return;
  }
  SSL_set_read_ahead(ssl_, 0);
  SSL_set_default_read_buffer_len(ssl_, 0);
  ssl_ = nullptr;
}

}  // namespace chunkfeed::server
