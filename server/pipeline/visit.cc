#include "server/pipeline/visit.h"

#include <algorithm>

#include "common/size.h"

namespace chunkfeed::server {
namespace {

std::vector<RowRun> RunsByBand(std::span<const int64_t> samples, int64_t chunk_rows) {
  std::vector<RowRun> runs;
  for (int64_t row = 0; row < std::ssize(samples);) {
    RowRun run = {samples[row] / chunk_rows, samples[row] % chunk_rows, row, 1};
    const int64_t most = std::min(chunk_rows - run.from, std::ssize(samples) - row);
    while (run.count < most && samples[row + run.count] == samples[row] + run.count) ++run.count;
    runs.push_back(run);
    row += run.count;
  }
  if (!std::ranges::is_sorted(runs, {}, &RowRun::band)) std::ranges::sort(runs, {}, &RowRun::band);
  return runs;
}

std::vector<Column> ColumnsOf(const Field& field, const Slab& slab, ShapeView to_strides) {
  const ShapeView shape = ShapeView(field.shape).subspan(1);
  const ShapeView tile = ShapeView(field.chunk_shape).subspan(1);
  const Shape sample_strides = CStrides(shape, field.type.bytes);
  Shape touched(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    touched[axis] = CeilDiv(slab.origin[axis] % tile[axis] + slab.extent[axis], tile[axis]);
  }
  std::vector<Column> columns(Product(touched));
  for (int64_t i = 0; i < std::ssize(columns); ++i) {
    Column& column = columns[i];
    column.last_offset = slab.field_offset;
    const Shape steps = Unravel(i, touched);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const int64_t cell = slab.origin[axis] / tile[axis] + steps[axis];
      const int64_t cell_end = std::min((cell + 1) * tile[axis], shape[axis]);
      const int64_t begin = std::max(cell * tile[axis], slab.origin[axis]);
      column.number = column.number * CeilDiv(shape[axis], tile[axis]) + cell;
      column.origin.push_back(begin - cell * tile[axis]);
      column.extent.push_back(std::min(cell_end, slab.origin[axis] + slab.extent[axis]) - begin);
      column.to_offset += (begin - slab.origin[axis]) * to_strides[axis];
      column.last_offset += (cell_end - 1) * sample_strides[axis];
    }
  }
  return columns;
}

}  // namespace

bool LendsChunks(const Field& field) {
  return field.c_order && !field.type.is_time() && field.chunk_bytes() >= 256 * kKiB &&
         field.chunk_shape[0] == 1 && field.band_chunks() == 1 &&
         field.chunk_bytes() == field.row_bytes();
}

Part PlanPart(const Field& field, const Slab& slab, std::span<const int64_t> samples,
              std::byte* destination, LastUse last_use) {
  Part part;
  part.field = slab.field;
  if (Product(slab.extent) == 0) return part;
  part.item_bytes = field.type.bytes;
  part.destination = destination;
  part.strides = CStrides(slab.extent, part.item_bytes);
  part.columns = ColumnsOf(field, slab, part.strides);
  part.strides.insert(part.strides.begin(), Product(slab.extent) * part.item_bytes);

  const int64_t chunk_rows = field.chunk_shape[0];
  const int64_t band_chunks = field.band_chunks();
  part.runs = RunsByBand(samples, chunk_rows);
  for (auto begin = part.runs.begin(); begin != part.runs.end();) {
    const int64_t band = begin->band;
    const auto end = std::ranges::find_if(begin, part.runs.end(),
                                          [band](const RowRun& run) { return run.band != band; });
    const int64_t position = last_use((band + 1) * chunk_rows);
    for (const Column& column : part.columns) {
      part.visits.push_back({band * band_chunks + column.number,
                             &column,
                             {begin, destination == nullptr ? begin : end},
                             {position, column.last_offset}});
    }
    begin = end;
  }
  return part;
}

}  // namespace chunkfeed::server
