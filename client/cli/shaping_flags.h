// The flags that cut and convert samples.

#pragma once

#include <span>
#include <string>
#include <string_view>

#include "chunkfeed/loader.h"

namespace chunkfeed::cli {

// A flag that takes KEY=VALUE, and may be repeated.
struct ShapingFlag {
  const char* name;
  const char* form;
  const char* help;
  void (*set)(const std::string& key, std::string_view value, LoaderOptions& options);
};

std::span<const ShapingFlag> ShapingFlags();

// `text` may hold several, as in "time=2,lat=32". Throws std::invalid_argument.
void SetShapingFlag(const ShapingFlag& flag, std::string_view text, LoaderOptions& options);

}  // namespace chunkfeed::cli
