// A 64-bit hash that is the same everywhere and for good: the order and saved
// states depend on it (docs/order.md). Not for use against an adversary.

#pragma once

#include <cstdint>
#include <string_view>

namespace chunkfeed {

// SplitMix64's output function: a bijection in which each bit affects all others.
constexpr uint64_t Mix(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

// The hash of a sequence, from the hash of all but its last value. An empty one's is 0.
constexpr uint64_t Extend(uint64_t hash, uint64_t value) {
  return Mix(hash + value + 0x9e3779b97f4a7c15);
}

constexpr uint64_t ExtendWithText(uint64_t hash, std::string_view text) {
  hash = Extend(hash, text.size());
  for (const char c : text) hash = Extend(hash, static_cast<uint8_t>(c));
  return hash;
}

}  // namespace chunkfeed
