// The types that an array's elements can have, under NumPy's names.

#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "common/status.h"

namespace chunkfeed {

// Each value is NumPy's letter for that kind.
enum class Kind : char {
  kBool = 'b',
  kInt = 'i',
  kUint = 'u',
  kFloat = 'f',
  kBfloat = 'E',  // as ml_dtypes has it
  kComplex = 'c',
  kDatetime = 'M',
  kTimedelta = 'm',
};

struct ElementType {
  Kind kind = Kind::kUint;
  int64_t bytes = 1;
  // For times, a value counts `time_scale` of `time_unit` ("ms"). The unit may be empty.
  std::string time_unit;
  int64_t time_scale = 1;

  bool is_integer() const { return kind == Kind::kInt || kind == Kind::kUint; }
  bool is_float() const { return kind == Kind::kFloat || kind == Kind::kBfloat; }
  bool is_time() const { return kind == Kind::kDatetime || kind == Kind::kTimedelta; }

  // The width of the words that a change of byte order reverses.
  int64_t word_bytes() const { return kind == Kind::kComplex ? bytes / 2 : bytes; }

  std::string Name() const;   // "float32", "datetime64[10ms]"
  std::string Descr() const;  // "<f4", "<M8[10ms]"

  bool operator==(const ElementType&) const = default;
};

struct StoredType {
  ElementType type;
  bool big_endian = false;
};

// The inverses of Name and Descr. A type that cannot be served is kUnimplemented.
absl::StatusOr<ElementType> ParseTypeName(std::string_view name);
absl::StatusOr<StoredType> ParseDescr(std::string_view descr);

}  // namespace chunkfeed
