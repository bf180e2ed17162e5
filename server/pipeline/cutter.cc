#include "server/pipeline/cutter.h"

#include <algorithm>

#include "server/pipeline/memory_pool.h"

namespace chunkfeed::server {
Cutter::Cutter(const StreamContext& context, Order& order, const Steps& steps)
    : sampling_(context.sampling),
      costs_(context.costs),
      order_(order),
      steps_(steps),
      row_cost_(costs_.sample()) {
  int64_t offset = 0;
  for (const Output& output : std::span(sampling_.outputs).first(sampling_.outputs.size() - 2)) {
    whole_.push_back(
        {whole_.size(), Shape(output.sample_shape.size(), 0), output.sample_shape, offset});
    offset += output.sample_bytes();
    for (const Member& member : output.members) {
      const FieldPlan& plan = context.plans[member.field];
      if (plan.lends)
        row_loan_cost_ = std::min(row_loan_cost_ + MemoryPool::Charge(plan.held_bytes), kMaxBytes);
    }
    if (costs_.splits_samples()) tiles_.push_back(costs_.SlabShape(whole_.back().output));
  }
  if (context.bundle != nullptr) row_cost_ += context.bundle->record_bytes();
  piece_rows_ = std::max<int64_t>(1, costs_.usual() / row_cost_);
  if (piece_rows_ * (row_cost_ + row_loan_cost_) > costs_.most()) row_loan_cost_ = 0;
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
  const int64_t item_bytes = sampling_.outputs[output_].type.bytes;
  const Slab& whole = whole_[output_];
  const Shape& tile = tiles_[output_];
  const Shape grid = GridOf(whole.extent, tile);
  int64_t end_offset = whole.output_offset;
  if (Product(grid) > 0) {
    Slab& slab = cut.slabs.emplace_back(whole);
    const Shape cell = Unravel(tile_, grid);
    const Shape strides = CStrides(whole.extent, item_bytes);
    for (size_t axis = 0; axis < tile.size(); ++axis) {
      slab.origin[axis] = cell[axis] * tile[axis];
      slab.extent[axis] = std::min(tile[axis], whole.extent[axis] - slab.origin[axis]);
      end_offset += slab.origin[axis] * strides[axis];
    }
    end_offset += Product(slab.extent) * item_bytes;
    cut.cost = costs_.OfSlab(output_, slab.extent);
  }
  cut.cost += 9;  // for "_indices" and "_valid"
  cut.next = {cut.last_position, end_offset};
  if (++tile_ >= Product(grid)) {
    tile_ = 0;
    output_ = (output_ + 1) % whole_.size();
  }
  cut.ends_rows = output_ == 0 && tile_ == 0;
}

}  // namespace chunkfeed::server
