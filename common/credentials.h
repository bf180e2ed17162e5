// Tokens and TLS files, as both ends take them. No error here shows a secret.

#pragma once

#include <string>
#include <string_view>

#include "common/status.h"

namespace chunkfeed {

// A token travels as this prefix and itself, under this key of a call's metadata.
inline constexpr const char* kTokenKey = "authorization";
inline constexpr std::string_view kTokenPrefix = "Bearer ";

// The token without the white space around it, if gRPC can carry it.
absl::StatusOr<std::string> TrimToken(std::string_view text);

// A file of at most 4 MiB, which may be a pipe. Errors begin with `option` and the path.
absl::StatusOr<std::string> ReadSmallFile(std::string_view option, const std::string& path);

// A certificate chain and its key, as PEM text. gRPC would only log what is wrong with them.
struct Identity {
  static absl::StatusOr<Identity> Read(std::string_view chain_option, const std::string& chain_path,
                                       std::string_view key_option, const std::string& key_path);
  std::string chain;
  std::string key;
};

// PEM text with at least one certificate.
absl::StatusOr<std::string> ReadCertificates(std::string_view option, const std::string& path);

}  // namespace chunkfeed
