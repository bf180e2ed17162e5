#include "server/pipeline/cutter.h"

#include <algorithm>

#include "server/pipeline/memory_pool.h"

namespace chunkfeed::server {
namespace {

// Roughly what the records of a row, of a chunk that a row touches, and of a read take.
constexpr int64_t kRowCost = 24;
constexpr int64_t kColumnCost = 512;
constexpr int64_t kExtentCost = 48;

// For one row of a slab that is aligned to chunks, or lies inside one.
int64_t SlabCost(const Field& field, ShapeView extent) {
  const ShapeView tile = ShapeView(field.chunk_shape).subspan(1);
  const int64_t elements = Product(extent);
  if (elements == 0) return 0;
  if (elements > kMaxBytes / kKiB) return kMaxBytes / kKiB;
  const int64_t columns = Product(GridOf(extent, tile));
  int64_t cost = elements * field.type.bytes + (columns - 1) * kColumnCost;
  if (field.chunk_shape[0] == 1) cost += kColumnCost;
  if (field.plain()) {
    int64_t run = 1;
    for (size_t axis = extent.size(); axis-- > 0;) {
      run *= std::min(extent[axis], tile[axis]);
      if (extent[axis] != tile[axis]) break;
    }
    cost += (elements / run - 1) * kExtentCost;
  }
  return cost;
}

// Shortens the leading axes first, so that a slab is contiguous in its sample.
Shape SlabShape(const Field& field, Shape extent, int64_t most_cost) {
  for (size_t axis = 0; axis < extent.size(); ++axis) {
    const int64_t tile = field.chunk_shape[axis + 1];
    while (extent[axis] > 1 && SlabCost(field, extent) > most_cost) {
      extent[axis] =
          extent[axis] > tile ? CeilDiv(extent[axis], tile) / 2 * tile : CeilDiv(extent[axis], 2);
    }
  }
  for (int64_t& length : extent) length = std::max<int64_t>(length, 1);
  return extent;
}

}  // namespace

Cutter::Cutter(const Sampling& sampling, Order& order, const Steps& steps, int64_t usual_cost,
               int64_t most_cost)
    : sampling_(sampling), order_(order), steps_(steps), row_cost_(kRowCost) {
  int64_t offset = 0;
  for (const Field& field : sampling.dataset.fields) {
    const Shape& extent = sampling.outputs[whole_.size()].sample_shape;
    whole_.push_back({whole_.size(), Shape(extent.size(), 0), extent, offset});
    offset += field.row_bytes();
    if (LendsChunks(field)) row_loan_cost_ += MemoryPool::Charge(field.chunk_bytes());
    row_cost_ = std::min(row_cost_ + SlabCost(field, extent), kMaxBytes);
  }
  piece_rows_ = std::max<int64_t>(1, usual_cost / row_cost_);
  if (piece_rows_ * (row_cost_ + row_loan_cost_) > most_cost) row_loan_cost_ = 0;
  if (row_cost_ <= most_cost) return;
  for (const Slab& slab : whole_) {
    tiles_.push_back(SlabShape(sampling.dataset.fields[slab.field], slab.extent, most_cost));
  }
}

Cut Cutter::Next(int64_t row_limit) {
  Cut cut{.first_row = row_};
  if (tiles_.empty()) {
    TakeRows(std::min(piece_rows_, row_limit - row_), cut);
    cut.slabs = whole_;
    cut.may_borrow = row_loan_cost_ > 0;
    cut.cost = std::ssize(cut.samples) * (row_cost_ + row_loan_cost_);
  } else {
    TakeRows(1, cut);
    TakeSlab(cut);
  }
  if (!cut.ends_rows) return cut;
  row_ += std::ssize(cut.samples);
  cut.next = {.position = row_ < steps_.rows() ? steps_.RunAt(row_).position : INT64_MAX};
  return cut;
}

void Cutter::TakeRows(int64_t count, Cut& cut) {
  cut.group = order_.GroupAt(steps_.RunAt(row_).position);
  for (int64_t taken = 0; taken < count; taken = std::ssize(cut.samples)) {
    const Steps::Run run = steps_.RunAt(row_ + taken);
    if (run.position < cut.group.begin || run.position >= cut.group.end) return;
    const int64_t rows = std::min({run.rows, count - taken, cut.group.end - run.position});
    cut.samples.resize(taken + rows);
    order_.Fill(run.position, std::span(cut.samples).subspan(taken));
    cut.valid_rows += run.valid ? rows : 0;
    cut.last_position = std::max(cut.last_position, run.position + rows - 1);
  }
}

void Cutter::TakeSlab(Cut& cut) {
  const Field& field = sampling_.dataset.fields[field_];
  const Slab& whole = whole_[field_];
  const Shape& tile = tiles_[field_];
  const Shape grid = GridOf(whole.extent, tile);
  int64_t end_offset = whole.field_offset;
  if (Product(grid) > 0) {
    Slab& slab = cut.slabs.emplace_back(whole);
    const Shape cell = Unravel(tile_, grid);
    const Shape strides = CStrides(whole.extent, field.type.bytes);
    for (size_t axis = 0; axis < tile.size(); ++axis) {
      slab.origin[axis] = cell[axis] * tile[axis];
      slab.extent[axis] = std::min(tile[axis], whole.extent[axis] - slab.origin[axis]);
      end_offset += slab.origin[axis] * strides[axis];
    }
    end_offset += Product(slab.extent) * field.type.bytes;
    cut.cost = SlabCost(field, slab.extent);
  }
  cut.cost += kRowCost;
  cut.next = {cut.last_position, end_offset};
  if (++tile_ >= Product(grid)) {
    tile_ = 0;
    field_ = (field_ + 1) % whole_.size();
  }
  cut.ends_rows = field_ == 0 && tile_ == 0;
}

}  // namespace chunkfeed::server
