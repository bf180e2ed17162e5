#include "common/status.h"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace chunkfeed {

absl::Status SystemError(int error) {
  const std::string text = std::generic_category().message(error);
  switch (error) {
    case ENOENT:
      return NotFound("{}", text);
    case EACCES:
    case EPERM:
      return Forbidden("{}", text);
    case EMFILE:
    case ENFILE:
    case ENOMEM:
      return TooLarge("{}", text);
    default:
      return Unusable("{}", text);
  }
}

absl::Status Within(std::string_view context, const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(), fmt::format("{}: {}", context, MessageOf(status))};
}

void CheckFailed(const char* condition, const char* file, int line) {
  fmt::print(stderr, "chunkfeed bug at {}:{}: {} does not hold\n", file, line, condition);
  std::abort();
}

}  // namespace chunkfeed
