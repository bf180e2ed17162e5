#include "server/kernels/nanoseconds.h"

#include <algorithm>
#include <array>
#include <chrono>

namespace chunkfeed::server {
namespace {

constexpr int64_t kSecond = 1'000'000'000;
constexpr int64_t kDay = 86'400 * kSecond;

struct Unit {
  std::string_view name;
  int64_t times;
  int64_t over = 1;
  int64_t months = 0;  // a calendar unit is first turned into days
};

constexpr auto kUnits = std::to_array<Unit>({
    {"Y", kDay, 1, 12},
    {"M", kDay, 1, 1},
    {"W", 7 * kDay},
    {"D", kDay},
    {"h", 3600 * kSecond},
    {"m", 60 * kSecond},
    {"s", kSecond},
    {"ms", 1'000'000},
    {"us", 1000},
    {"ns", 1},
    {"ps", 1, 1000},
    {"fs", 1, 1'000'000},
    {"as", 1, kSecond},
});

// Clamped to a span whose ends are still far too distant for nanoseconds.
int64_t DaysAfterMonths(__int128_t months) {
  const std::chrono::months offset(
      static_cast<int>(std::clamp<__int128_t>(months, -12'000, 12'000)));
  const std::chrono::year_month_day date = std::chrono::year(1970) / 1 / 1 + offset;
  return std::chrono::sys_days(date).time_since_epoch().count();
}

}  // namespace

absl::Status ToNanoseconds(const ElementType& type, MutableBytes values) {
  if (type.time_unit == "ns" && type.time_scale == 1) return absl::OkStatus();
  const Unit* unit = std::ranges::find(kUnits, type.time_unit, &Unit::name);
  CF_CHECK(unit != kUnits.end());
  for (size_t i = 0; i < values.size(); i += sizeof(int64_t)) {
    const auto stored = Load<int64_t>(&values[i]);
    if (stored == INT64_MIN) continue;
    __int128_t time = static_cast<__int128_t>(stored) * type.time_scale;
    if (unit->months != 0) time = DaysAfterMonths(time * unit->months);
    if (unit->over != 1) time = (time - (time < 0 ? unit->over - 1 : 0)) / unit->over;
    time = std::clamp<__int128_t>(time, INT64_MIN, __int128_t{INT64_MAX} + 1) * unit->times;
    if (time <= INT64_MIN || time > INT64_MAX) {
      return Unusable("the {} value {} does not fit in 64 bits of nanoseconds", type.Name(),
                      stored);
    }
    Store(static_cast<int64_t>(time), &values[i]);
  }
  return absl::OkStatus();
}

}  // namespace chunkfeed::server
