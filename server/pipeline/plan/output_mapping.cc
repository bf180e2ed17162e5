#include "server/pipeline/plan/output_mapping.h"

#include <algorithm>

namespace chunkfeed::server {
namespace {

template <typename T>
Moments MomentsAt(const std::vector<T>& values, int64_t index) {
  return {reinterpret_cast<const std::byte*>(&values[index]),
          reinterpret_cast<const std::byte*>(&values[values.size() / 2 + index])};
}

}  // namespace

std::optional<OutputMapping> MappingOf(const Output& output, const Member& member,
                                       const SampleTile& tile) {
  const size_t rank = output.sample_shape.size();
  Shape extent(rank, 1);  // the member's
  for (size_t axis = 0; axis < member.axes.size(); ++axis) {
    if (member.axes[axis] >= 0) extent[member.axes[axis]] = member.count[axis];
  }
  for (const int axis : member.repeats) extent[axis] = output.sample_shape[axis];
  // A tile has the sample's strides.
  const Shape strides = CStrides(output.sample_shape, output.type.bytes);
  const Shape moment_strides =
      output.moments.strides.empty() ? Shape(rank, 0) : output.moments.strides;
  OutputMapping mapping{
      .field = member.field,
      .row_bytes = Product(tile.extent) * output.type.bytes,
      .conversion = member.conversion.changes_bytes() ? &member.conversion : nullptr,
      .sample_offset = tile.output_offset};
  Shape low(rank);
  int64_t moment = 0;
  for (size_t axis = 0; axis < rank; ++axis) {
    low[axis] = std::max(member.origin[axis], tile.origin[axis]);
    extent[axis] =
        std::min(member.origin[axis] + extent[axis], tile.origin[axis] + tile.extent[axis]) -
        low[axis];
    if (extent[axis] <= 0) return std::nullopt;
    mapping.offset += (low[axis] - tile.origin[axis]) * strides[axis];
    mapping.sample_offset += low[axis] * strides[axis];
    moment += low[axis] * moment_strides[axis];
  }
  for (size_t stored = 0; stored < member.axes.size(); ++stored) {
    const int axis = member.axes[stored];
    const int64_t begin = member.begin[stored] + (axis < 0 ? 0 : low[axis] - member.origin[axis]);
    mapping.begin.push_back(begin);
    mapping.end.push_back(begin + (axis < 0 ? 1 : extent[axis]));
    mapping.mirror.push_back(2 * member.begin[stored] + member.count[stored] - 1);
    mapping.strides.push_back(axis < 0 ? 0 : strides[axis]);
    mapping.moment_strides.push_back(member.moments ? member.moments->strides[stored]
                                     : axis < 0     ? 0
                                                    : moment_strides[axis]);
    if (member.moments) moment += begin * member.moments->strides[stored];
  }
  for (const int axis : member.repeats)
    mapping.repeats.push_back({extent[axis], 0, strides[axis], moment_strides[axis]});
  const MomentTable& table = member.moments ? *member.moments : output.moments;
  if (member.conversion.moment_bytes() == 4) mapping.moments = MomentsAt(table.floats, moment);
  if (member.conversion.moment_bytes() == 8) mapping.moments = MomentsAt(table.doubles, moment);
  return mapping;
}

OutputMapping WholeMapping(size_t field, const FieldSelection& selection, int64_t item_bytes,
                           int64_t offset, int64_t row_bytes) {
  const Shape zeros(selection.axes.size(), 0);
  OutputMapping mapping{.field = field,
                        .begin = zeros,
                        .mirror = zeros,
                        .offset = offset,
                        .row_bytes = row_bytes,
                        .moment_strides = zeros};
  for (const FieldSelection::Axis& axis : selection.axes)
    mapping.end.push_back(axis.positions.size());
  mapping.strides = CStrides(mapping.end, item_bytes);
  return mapping;
}

}  // namespace chunkfeed::server
