// Shapes, coordinates and strides of N-dimensional arrays.

#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "absl/container/inlined_vector.h"

namespace chunkfeed {

using Shape = absl::InlinedVector<int64_t, 6>;
using ShapeView = std::span<const int64_t>;

inline constexpr size_t kMaxRank = 32;

// The most bytes in an array, chunk or epoch. It leaves room to add a few such sizes.
inline constexpr int64_t kMaxBytes = int64_t{1} << 60;

// For a >= 0 and b > 0.
constexpr int64_t CeilDiv(int64_t a, int64_t b) { return a / b + (a % b != 0 ? 1 : 0); }

// For estimates, which may pass 64 bits.
constexpr double Real(int64_t number) { return static_cast<double>(number); }

// For shapes that have passed CheckedBytes.
int64_t Product(ShapeView shape);

// The array's size. Nothing if an extent is negative, or if the size would pass
// kMaxBytes with empty axes counted as 1, so that its strides cannot overflow either.
std::optional<int64_t> CheckedBytes(ShapeView shape, int64_t item_bytes);

// Byte strides with the last axis varying fastest, or with the first.
Shape CStrides(ShapeView shape, int64_t item_bytes);
Shape FortranStrides(ShapeView shape, int64_t item_bytes);

// How many tiles cover `shape` along each axis.
Shape GridOf(ShapeView shape, ShapeView tile);

// The coordinates of the cell with this number in C order.
Shape Unravel(int64_t number, ShapeView grid);

// As Python prints it: "()", "(3,)", "(3, 4)".
std::string FormatShape(ShapeView shape);

}  // namespace chunkfeed
