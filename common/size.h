// Byte counts as people write and read them.

#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "common/status.h"

namespace chunkfeed {

inline constexpr int64_t kKiB = 1024;
inline constexpr int64_t kMiB = 1024 * kKiB;
inline constexpr int64_t kGiB = 1024 * kMiB;

// "512MiB" and "2g" count in 1024s, "8GB" in 1000s, "4096" in bytes. Case does not
// matter. "1.5GiB" is rounded down in integer arithmetic, since the order depends on it.
absl::StatusOr<int64_t> ParseSize(std::string_view text);

// Such as "1.5GiB". Rounded up, so that ParseSize gives at least `bytes`.
std::string FormatSize(int64_t bytes);

}  // namespace chunkfeed
