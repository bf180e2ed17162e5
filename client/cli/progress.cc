#include "client/cli/progress.h"

#include <unistd.h>

#include <algorithm>

#include "common/size.h"

namespace chunkfeed::cli {

Progress::Progress() : on_terminal_(isatty(STDERR_FILENO) != 0) {}

Progress::~Progress() {
  if (on_terminal_) std::fputs("\r\x1b[K", stderr);
}

void Progress::Show(double fraction, int64_t bytes) {
  if (!on_terminal_ || SecondsSince(shown_at_) < 0.1) return;
  shown_at_ = Clock::now();
  constexpr size_t kWidth = 24;
  fraction = std::clamp(fraction, 0.0, 1.0);
  fmt::print(stderr, "\r[{:<{}}] {:3.0f}%  {}  {}\x1b[K",
             std::string(static_cast<size_t>(fraction * kWidth), '#'), kWidth, 100 * fraction,
             FormatSize(bytes), FormatRate(static_cast<double>(bytes) / SecondsSince(start_)));
}

std::string FormatRate(double bytes_per_second) {
  if (bytes_per_second >= 1e9) return fmt::format("{:.2f} GB/s", bytes_per_second / 1e9);
  if (bytes_per_second >= 1e6) return fmt::format("{:.1f} MB/s", bytes_per_second / 1e6);
  return fmt::format("{:.1f} kB/s", bytes_per_second / 1e3);
}

}  // namespace chunkfeed::cli
