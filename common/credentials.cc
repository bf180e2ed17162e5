#include "common/credentials.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>

#include "common/descriptor.h"
#include "common/size.h"
#include "common/text.h"

namespace chunkfeed {
namespace {

// Null if there is none. A key that needs a passphrase counts as none, and asks for nothing.
template <auto kRead, auto kFree>
auto FirstInPem(const std::string& text) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> input(
      BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free);
  auto* object = kRead(input.get(), nullptr, [](char*, int, int, void*) { return -1; }, nullptr);
  ERR_clear_error();
  return std::unique_ptr<std::remove_pointer_t<decltype(object)>, decltype(kFree)>(object, kFree);
}

std::string OptionAndPath(std::string_view option, const std::string& path) {
  // A key may have been given in place of its file's name.
  return fmt::format(
      "{} {}", option,
      path.find("-----BEGIN") == std::string::npos ? Printable(path) : "(it must name a file)");
}

}  // namespace

absl::StatusOr<std::string> TrimToken(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  text = text.substr(0, text.find_last_not_of(kSpace) + 1);
  if (text.size() > 4096 || !std::ranges::all_of(text, [](char c) { return c > ' ' && c <= '~'; }))
    return BadArgument(
        "a token must be at most 4096 ASCII letters, digits or signs, without spaces");
  return std::string(text);
}

absl::StatusOr<std::string> ReadSmallFile(std::string_view option, const std::string& path) {
  const auto error = [&](std::string_view cause) {
    return BadArgument("{}: {}", OptionAndPath(option, path), cause);
  };
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid()) return error(MessageOf(SystemError(errno)));
  std::string text;
  for (std::array<char, 4096> buffer; std::ssize(text) <= 4 * kMiB;) {
    const ssize_t count = read(file.get(), buffer.data(), buffer.size());
    if (count < 0) return error(MessageOf(SystemError(errno)));
    if (count == 0) return text;
    text.append(buffer.data(), count);
  }
  return error("it is larger than 4MiB");
}

absl::StatusOr<std::string> ReadCertificates(std::string_view option, const std::string& path) {
  CF_ASSIGN_OR_RETURN(std::string text, ReadSmallFile(option, path));
  if (FirstInPem<PEM_read_bio_X509, X509_free>(text) != nullptr) return text;
  return BadArgument("{}: it holds no PEM certificate", OptionAndPath(option, path));
}

absl::StatusOr<Identity> Identity::Read(std::string_view chain_option,
                                        const std::string& chain_path, std::string_view key_option,
                                        const std::string& key_path) {
  Identity identity;
  CF_ASSIGN_OR_RETURN(identity.chain, ReadCertificates(chain_option, chain_path));
  CF_ASSIGN_OR_RETURN(identity.key, ReadSmallFile(key_option, key_path));
  const auto key = FirstInPem<PEM_read_bio_PrivateKey, EVP_PKEY_free>(identity.key);
  if (key == nullptr)
    return BadArgument("{}: it holds no unencrypted PEM key", OptionAndPath(key_option, key_path));
  const auto certificate = FirstInPem<PEM_read_bio_X509, X509_free>(identity.chain);
  if (X509_cmp_current_time(X509_get0_notAfter(certificate.get())) < 0)
    return BadArgument("{}: it has expired", OptionAndPath(chain_option, chain_path));
  if (X509_check_private_key(certificate.get(), key.get()) == 1) return identity;
  ERR_clear_error();
  return BadArgument("{}: it is not the key of {}", OptionAndPath(key_option, key_path),
                     Printable(chain_path));
}

}  // namespace chunkfeed
