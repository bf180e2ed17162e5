#include <gtest/gtest.h>

#include <filesystem>
#include <random>

#include "tests/fuzz/targets.h"
#include "tests/support/files.h"

namespace chunkfeed::fuzz {
namespace {

// The targets make the assertions, and the sanitizers add theirs.
TEST(Fuzz, SeedsAndTheirMutationsHarmNoParser) {
  std::mt19937 random(5);
  for (const Target& target : Targets()) {
    int seeds = 0;
    for (const auto& entry : std::filesystem::directory_iterator(
             test::DataPath(".seeds/" + std::string(target.name)))) {
      const std::string seed = test::ReadFile(entry.path());
      target.run(seed);
      for (int i = 0; i < 20; ++i) {
        std::string changed = seed;
        changed[random() % changed.size()] = static_cast<char>(random());
        target.run(changed);
        target.run(std::string_view(seed).substr(0, random() % seed.size()));
      }
      ++seeds;
    }
    EXPECT_GT(seeds, 0) << target.name;
  }
}

}  // namespace
}  // namespace chunkfeed::fuzz
