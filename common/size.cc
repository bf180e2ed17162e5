#include "common/size.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>

#include "common/shape.h"
#include "common/text.h"

namespace chunkfeed {
namespace {

std::optional<int64_t> UnitBytes(std::string unit) {
  for (char& c : unit) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (unit.starts_with(' ')) unit.erase(0, 1);
  if (unit.empty() || unit == "b") return 1;
  const size_t power = std::string_view("kmgt").find(unit[0]);
  const std::string rest = unit.substr(1);
  if (power == std::string_view::npos) return std::nullopt;
  if (!rest.empty() && rest != "i" && rest != "ib" && rest != "b") return std::nullopt;
  int64_t bytes = 1;
  for (size_t i = 0; i <= power; ++i) bytes *= rest == "b" ? 1000 : 1024;
  return bytes;
}

}  // namespace

absl::StatusOr<int64_t> ParseSize(std::string_view text) {
  const size_t end = std::min(text.find_first_not_of("0123456789."), text.size());
  std::string digits(text.substr(0, end));
  size_t decimals = 0;
  if (const size_t point = digits.find('.'); point != std::string::npos) {
    digits.erase(point, 1);
    decimals = digits.size() - point;
  }
  const std::optional<int64_t> number = ParseNumber<int64_t>(digits);
  const std::optional<int64_t> unit = UnitBytes(std::string(text.substr(end)));
  if (number && unit) {
    __int128_t bytes = static_cast<__int128_t>(*number) * *unit;
    for (size_t i = 0; i < decimals; ++i) bytes /= 10;
    if (bytes <= kMaxBytes) return static_cast<int64_t>(bytes);
  }
  return BadArgument("{} is not a size; write it like 512MiB, 8GB or 2g", Quoted(text));
}

std::string FormatSize(int64_t bytes) {
  if (bytes < kKiB) return fmt::format("{}B", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB"};
  size_t power = 0;
  int64_t unit = kKiB;
  for (; power + 1 < kUnits.size() && bytes >= unit * kKiB; ++power) unit *= kKiB;
  const int64_t tenths = bytes / unit * 10 + CeilDiv(bytes % unit * 10, unit);
  if (tenths % 10 == 0) return fmt::format("{}{}", tenths / 10, kUnits[power]);
  return fmt::format("{}.{}{}", tenths / 10, tenths % 10, kUnits[power]);
}

}  // namespace chunkfeed
