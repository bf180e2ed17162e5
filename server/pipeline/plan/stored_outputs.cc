#include "server/pipeline/plan/stored_outputs.h"

#include <algorithm>

namespace chunkfeed::server {
namespace {

bool TakesWholeChunksAlong(size_t axis, const Member& member, const Field& field,
                           const Grid& grid) {
  const int64_t length = field.shape[axis];
  if (std::min(field.chunk_shape[axis], length) <= 1) return true;
  const int64_t width = field.rectilinear ? length : field.chunk_shape[axis];
  const FieldSelection::Axis& selected = grid.selections[member.field].axes[axis];
  const GridDimension* dimension = selected.dimension < 0 ? nullptr : &grid.DimensionOf(selected);
  if (selected.flip >= 0 || (dimension != nullptr && !dimension->is_plain())) return false;
  const bool moves = dimension != nullptr && dimension->count() != 1;
  const auto is_aligned = [width](const IndexSet::Run& origins) {
    return origins.from % width == 0 && (origins.count == 1 || origins.step % width == 0);
  };
  if (moves && !std::ranges::all_of(dimension->origins.runs(), is_aligned)) return false;
  const int64_t origin = dimension == nullptr || moves ? 0 : dimension->origins[0];
  return std::ranges::all_of(selected.positions.runs(), [&](const IndexSet::Run& all) {
    const IndexSet::Run run = all.Part(member.begin[axis], member.begin[axis] + member.count[axis]);
    const int64_t end = origin + run.from + run.count;
    return run.count == 0 ||
           ((run.step == 1 || run.count == 1) && (origin + run.from) % width == 0 &&
            (end % width == 0 || (end == length && !moves)));
  });
}

// Whether the axes along which a chunk has several elements keep their order.
bool KeepsChunksInOrder(const Member& member, const Field& field) {
  int last = -1;
  for (size_t axis = 0; axis < member.axes.size(); ++axis) {
    if (field.chunk_shape[axis] == 1 || member.count[axis] == 1) continue;
    if (std::exchange(last, member.axes[axis]) > member.axes[axis]) return false;
  }
  return field.c_order;
}

}  // namespace

bool CanSendStored(const Sampling& sampling, const Output& output, int64_t all_fragments) {
  if (sampling.ragged || sampling.pads || output.members.empty() || output.sample_bytes() == 0)
    return false;
  for (const Member& member : output.members) {
    const Field& whole = sampling.dataset.fields[member.field];
    if (member.conversion.changes_bytes() || !member.repeats.empty() || whole.codecs.empty() ||
        !whole.codecs.has_specs() || whole.chunk_bytes() > all_fragments / 3 ||
        !KeepsChunksInOrder(member, whole))
      return false;
    for (const Part& part : sampling.parts) {
      for (size_t axis = 0; axis < whole.shape.size(); ++axis) {
        if (!TakesWholeChunksAlong(axis, member, part.FieldOf(whole), part.grid)) return false;
      }
    }
  }
  return true;
}

}  // namespace chunkfeed::server
