#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "common/element_type.h"
#include "server/format/json.h"

namespace chunkfeed::server {

// What a field's CF attributes say that its stored values mean.
struct Packing {
  ElementType type;                // the stored type, with the sign that `_Unsigned` gives it
  std::vector<std::byte> missing;  // elements, end to end
  bool masked = false;             // also where the only marker is NaN
  std::optional<double> scale;
  std::optional<double> offset;
  absl::Status problem;  // with an attribute; it matters only to one who asks for them

  bool packed() const { return scale || offset; }
  bool operator==(const Packing&) const = default;
};

// The origin and calendar of a CF time, and otherwise empty.
std::string TimeUnits(const Json& attributes);

// Reads them as xarray does. `v2_fill` is null in Zarr v3, where a fill value marks nothing.
// Nothing for a type that they do not apply to.
std::optional<Packing> ParsePacking(const ElementType& type, const Json& attributes,
                                    const Json& v2_fill);

}  // namespace chunkfeed::server
