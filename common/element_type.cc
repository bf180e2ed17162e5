#include "common/element_type.h"

#include <algorithm>
#include <array>
#include <optional>

#include "common/text.h"

namespace chunkfeed {
namespace {

struct Known {
  std::string_view name;
  std::string_view code;
};

constexpr auto kKnown = std::to_array<Known>({
    {"bool", "b1"},
    {"int8", "i1"},
    {"int16", "i2"},
    {"int32", "i4"},
    {"int64", "i8"},
    {"uint8", "u1"},
    {"uint16", "u2"},
    {"uint32", "u4"},
    {"uint64", "u8"},
    {"float16", "f2"},
    {"bfloat16", "E2"},
    {"float32", "f4"},
    {"float64", "f8"},
    {"complex64", "c8"},
    {"complex128", "c16"},
    {"datetime64", "M8"},
    {"timedelta64", "m8"},
});

constexpr auto kTimeUnits = std::to_array<std::string_view>(
    {"Y", "M", "W", "D", "h", "m", "s", "ms", "us", "ns", "ps", "fs", "as"});

// Reads a name or a code, as `spelling` says, and the "[10ms]" that may follow.
std::optional<ElementType> Parse(std::string_view text, std::string_view Known::* spelling) {
  const std::string_view base = text.substr(0, text.find('['));
  const auto* known = std::ranges::find(kKnown, base, spelling);
  if (known == kKnown.end()) return std::nullopt;
  ElementType type{.kind = static_cast<Kind>(known->code[0]),
                   .bytes = ParseNumber<int64_t>(known->code.substr(1)).value_or(0)};
  if (base == text) return type;
  if (!type.is_time() || !text.ends_with(']')) return std::nullopt;

  const std::string_view inside = text.substr(base.size() + 1, text.size() - base.size() - 2);
  const size_t digits = std::min(inside.find_first_not_of("0123456789"), inside.size());
  type.time_unit = inside.substr(digits);
  if (digits > 0) type.time_scale = ParseNumber<int32_t>(inside.substr(0, digits)).value_or(0);
  if (type.time_scale < 1 || std::ranges::count(kTimeUnits, type.time_unit) == 0) {
    return std::nullopt;
  }
  return type;
}

std::string Code(const ElementType& type) {
  return fmt::format("{}{}", static_cast<char>(type.kind), type.bytes);
}

std::string UnitSuffix(const ElementType& type) {
  if (type.time_unit.empty()) return "";
  if (type.time_scale == 1) return fmt::format("[{}]", type.time_unit);
  return fmt::format("[{}{}]", type.time_scale, type.time_unit);
}

}  // namespace

std::string ElementType::Name() const {
  const auto* known = std::ranges::find(kKnown, Code(*this), &Known::code);
  CF_CHECK(known != kKnown.end());
  return std::string(known->name) + UnitSuffix(*this);
}

std::string ElementType::Descr() const {
  if (kind == Kind::kBfloat) return "<V2";  // as NumPy saves it
  return (bytes == 1 ? "|" : "<") + Code(*this) + UnitSuffix(*this);
}

absl::StatusOr<ElementType> ParseTypeName(std::string_view name) {
  if (std::optional<ElementType> type = Parse(name, &Known::name)) return *std::move(type);
  return Unsupported("type {} cannot be served", Quoted(name));
}

absl::StatusOr<StoredType> ParseDescr(std::string_view descr) {
  const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  if (descr == "bfloat16") return StoredType{{Kind::kBfloat, 2}};  // TensorStore's, in Zarr v2
  if (const std::optional<ElementType> type = Parse(code, &Known::code); type && code != "E2") {
    return StoredType{.type = *type, .big_endian = descr[0] == '>' && type->bytes > 1};
  }
  if (code.find_first_of("SUa") == 0)
    return Unsupported("text ({}) cannot be served", Quoted(descr));
  if (code.starts_with('O')) {
    return Unsupported("Python objects (pickles or variable-length values) cannot be served");
  }
  return Unsupported("type {} cannot be served", Quoted(descr));
}

}  // namespace chunkfeed
