#include "server/pipeline/gather/gather.h"

#include <algorithm>

#include "common/copy.h"

namespace chunkfeed::server {
namespace {

// Below this, a read's own cost passes that of copying its bytes once more.
constexpr int64_t kLeastExtentBytes = 512;

// An access as sets of boxes, each set of one shape.
class AccessBoxes {
 public:
  using Use = absl::FunctionRef<void(const Axes&, std::span<const Start>)>;

  AccessBoxes(const GatherPlan& gather, const ChunkAccess& access, ShapeView strides,
              const ChunkSubset* subset)
      : gather_(gather),
        mapping_(gather.mapping),
        access_(access),
        strides_(strides),
        subset_(subset),
        axes_(mapping_.repeats) {}

  void ForEach(Use use) { Descend(0, {0, mapping_.offset}, use); }

 private:
  // A span that crosses a gap in the subset is no longer evenly spaced.
  template <typename Each>
  void ForEachPacked(int axis, const Span& span, Each each) const {
    if (subset_ == nullptr || axis < 0) return each(span);
    const int64_t first = subset_->Packed(axis, span.from);
    if (subset_->Packed(axis, span.last()) - first == span.last() - span.from) {
      return each(Span{first, span.step, span.count, span.index});
    }
    for (int64_t i = 0; i < span.count; ++i) {
      each(Span{subset_->Packed(axis, span.from + i * span.step), 1, 1, span.index + i});
    }
  }

  void Descend(int axis, Start start, Use use) {
    if (axis == std::ssize(strides_)) return Rows(start, use);
    if (axis == gather_.row_axis) return Descend(axis + 1, start, use);
    const Axis unit = {1, strides_[axis], mapping_.strides[axis], mapping_.moment_strides[axis]};
    for (const Span& stored : access_.inner->spans[axis]) {
      ForEachPacked(axis, stored, [&](const Span& span) {
        axes_.push_back({span.count, span.step * unit.from, unit.to, unit.moment});
        Descend(axis + 1,
                {start.from + span.from * unit.from, start.to + span.index * unit.to,
                 start.moment + span.index * unit.moment},
                use);
        axes_.pop_back();
      });
    }
  }

  void Rows(Start start, Use use) {
    const int axis = gather_.row_axis;
    const int64_t from_stride = axis < 0 ? 0 : strides_[axis];
    const int64_t to_stride =
        gather_.rows_are_samples ? mapping_.row_bytes : mapping_.strides[axis];
    const int64_t moment_stride = gather_.rows_are_samples ? 0 : mapping_.moment_strides[axis];
    thread_local std::vector<Start> starts;
    Axis& rows = axes_.emplace_back(Axis{0, 0, to_stride, moment_stride});
    const auto add = [&](const Span& span, int64_t row) {
      const int64_t step = span.count == 1 ? 0 : span.step * from_stride;
      if (span.count != rows.count || step != rows.from) {
        if (!starts.empty()) use(axes_, starts);
        starts.clear();
        rows.count = span.count;
        rows.from = step;
      }
      starts.push_back({start.from + span.from * from_stride,
                        start.to + row * mapping_.row_bytes + span.index * to_stride,
                        start.moment + span.index * moment_stride});
    };
    for (const RowRun& run : access_.rows) {
      ForEachPacked(axis, {run.from, run.step, run.count, run.index},
                    [&](const Span& span) { add(span, run.row); });
    }
    use(axes_, starts);
    starts.clear();
    axes_.pop_back();
  }

  const GatherPlan& gather_;
  const OutputMapping& mapping_;
  const ChunkAccess& access_;
  const ShapeView strides_;
  const ChunkSubset* const subset_;
  Axes axes_;
};

}  // namespace

absl::Status Gatherer::Gather(const ChunkAccess& access, const std::byte* chunk, ShapeView strides,
                              const ChunkSubset* subset) {
  absl::Status status;
  if (gather_.destination == nullptr) return status;
  const OutputMapping& mapping = gather_.mapping;
  AccessBoxes(gather_, access, strides, subset)
      .ForEach([&](const Axes& axes, std::span<const Start> starts) {
        const bool known = axes == axes_;
        if (!known) axes_ = axes;
        if (mapping.conversion == nullptr) {
          if (!known) mover_.emplace(axes, gather_.item_bytes, gather_.non_temporal);
          return mover_->Move(chunk, gather_.destination, starts);
        }
        if (!known) converter_.emplace(axes, *mapping.conversion, mapping.moments);
        status.Update(converter_->Convert(chunk, gather_.destination, starts));
      });
  if (gather_.non_temporal) FenceNonTemporal();
  return status;
}

absl::Status Gatherer::Fill(const ChunkAccess& access, Bytes element) {
  return Gather(access, element.data(), Shape(gather_.mapping.strides.size(), 0));
}

bool AppendExtents(const GatherPlan& gather, const ChunkAccess& access, int64_t offset,
                   ShapeView strides, std::vector<Extent>& extents) {
  if (gather.mapping.conversion != nullptr || gather.destination == nullptr) return false;
  const size_t before = extents.size();
  int64_t short_ones = 0;
  AccessBoxes(gather, access, strides, nullptr)
      .ForEach([&](const Axes& axes, std::span<const Start> starts) {
        const Mover mover(axes, gather.item_bytes);
        if (mover.run_bytes() < kLeastExtentBytes)
          short_ones += mover.is_one_run() ? std::ssize(starts) : 100;
        if (short_ones > 8) return;
        for (const Start& start : starts) {
          mover.ForEachRun(start, [&](int64_t from, int64_t to) {
            extents.push_back(
                {offset + from, MutableBytes(gather.destination + to, mover.run_bytes())});
          });
        }
      });
  if (short_ones > 8) extents.resize(before);
  return short_ones <= 8;
}

void ForEachRowBox(const GatherPlan& gather, const ChunkAccess& access, ShapeView strides,
                   absl::FunctionRef<void(int64_t row, const Axes& axes, Start start)> use) {
  for (const RowRun& run : access.rows) {
    for (int32_t i = 0; i < (gather.rows_are_samples ? run.count : 1); ++i) {
      const RowRun alone = {run.cell, run.from + i * run.step, run.step,
                            gather.rows_are_samples ? 1 : run.count, run.index};
      const ChunkAccess of_row = {access.chunk, access.inner, {&alone, 1}};
      AccessBoxes(gather, of_row, strides, nullptr)
          .ForEach([&](const Axes& axes, std::span<const Start> starts) {
            use(run.row + i, Simplified(axes), starts[0]);
          });
    }
  }
}

std::byte* WholeChunkDestination(const GatherPlan& gather, const ChunkAccess& access,
                                 ShapeView strides, int64_t chunk_bytes) {
  if (access.rows.size() != 1 || gather.mapping.conversion != nullptr ||
      gather.destination == nullptr)
    return nullptr;
  std::byte* destination = nullptr;
  int sets = 0;
  AccessBoxes(gather, access, strides, nullptr)
      .ForEach([&](const Axes& axes, std::span<const Start> starts) {
        if (++sets > 1) return;
        // One run of the chunk's whole size can only be the chunk.
        const Mover mover(axes, gather.item_bytes);
        if (mover.is_one_run() && mover.run_bytes() == chunk_bytes)
          destination = gather.destination + starts[0].to;
      });
  return sets == 1 ? destination : nullptr;
}

}  // namespace chunkfeed::server
