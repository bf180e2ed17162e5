#pragma once

#include <cstdint>
#include <string>

#include "common/mutex.h"

namespace chunkfeed::cli {

// A line on standard error that shows how far a command is, if that is a terminal.
// It is wiped when this is destroyed.
class Progress {
 public:
  Progress();
  ~Progress();

  void Show(double fraction, int64_t bytes);

 private:
  const bool on_terminal_;
  const Clock::time_point start_ = Clock::now();
  Clock::time_point shown_at_;
};

// Such as "1.52 GB/s".
std::string FormatRate(double bytes_per_second);

}  // namespace chunkfeed::cli
