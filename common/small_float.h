// float16 and bfloat16, as their bits. Narrowing rounds to nearest even. There are no
// branches, so that loops over these vectorise.

#pragma once

#include <bit>
#include <cstdint>

namespace chunkfeed {

inline float FromBfloat(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

inline uint16_t ToBfloat(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t rounded = bits + 0x7fff + (bits >> 16 & 1);
  return (value != value ? bits | 0x400000 : rounded) >> 16;  // NOLINT(misc-redundant-expression)
}

inline float FromHalf(uint16_t bits) {
  const uint32_t size = (bits & 0x7fffU) << 13;
  // The product moves the exponent's bias, and normalises a subnormal.
  const auto finite = std::bit_cast<uint32_t>(std::bit_cast<float>(size) * 0x1p112F);
  return std::bit_cast<float>((bits & 0x8000U) << 16 |
                              (size >= 0x0f800000 ? size | 0x7f800000 : finite));
}

inline uint16_t ToHalf(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t size = bits & 0x7fffffff;
  // Beside 0.5, a float's last bit is worth the least subnormal, so adding rounds to that.
  const uint32_t tiny = std::bit_cast<uint32_t>(std::bit_cast<float>(size) + 0.5F) - 0x3f000000;
  const uint32_t normal = (size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13;
  const uint32_t huge = size > 0x7f800000 ? 0x7e00 : 0x7c00;
  return (bits >> 16 & 0x8000) | (size < 0x38800000 ? tiny : size < 0x47800000 ? normal : huge);
}

// The float that narrows further just as `value` would: an inexact one is made odd, so that it
// cannot be taken for a tie.
inline float RoundToOdd(double value) {
  const auto near = static_cast<float>(value);
  const double near_size = __builtin_fabs(near);
  const double size = __builtin_fabs(value);
  const uint32_t truncated = std::bit_cast<uint32_t>(near) - (near_size > size ? 1 : 0);
  return std::bit_cast<float>(truncated | (near_size < size || near_size > size ? 1 : 0));
}

}  // namespace chunkfeed
