// libFuzzer's entry point. CHUNKFEED_FUZZ names the target.

#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "tests/fuzz/targets.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using chunkfeed::fuzz::Target;
  static const char* const kName = std::getenv("CHUNKFEED_FUZZ");
  const auto targets = chunkfeed::fuzz::Targets();
  const auto target = std::ranges::find(targets, kName == nullptr ? "" : kName, &Target::name);
  if (target == targets.end()) std::abort();
  target->run({reinterpret_cast<const char*>(data), size});
  return 0;
}
