// Every parser of our own, as a function of untrusted bytes. Each aborts if what the parser
// accepts would lead a read or write astray. scripts/fuzz drives them with libFuzzer.

#pragma once

#include <span>
#include <string_view>

namespace chunkfeed::fuzz {

struct Target {
  std::string_view name;
  void (*run)(std::string_view input);
};

std::span<const Target> Targets();

}  // namespace chunkfeed::fuzz
