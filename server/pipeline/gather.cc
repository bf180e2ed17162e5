#include "server/pipeline/gather.h"

#include <algorithm>

namespace chunkfeed::server {
namespace {

// One row of a visit, as the longest runs that are contiguous on both sides.
class RowPattern {
 public:
  RowPattern(const Part& part, const Visit& visit, ShapeView strides)
      : part_(part), visit_(visit), from_pitch_(strides[0]), run_bytes_(part.item_bytes) {
    const Column& column = *visit.column;
    for (size_t i = column.extent.size(); i-- > 0;) {
      const Axis axis = {column.extent[i], strides[i + 1], part.strides[i + 1]};
      from_offset_ += column.origin[i] * axis.from_stride;
      if (axis.count == 1) continue;
      if (axes_.empty() && axis.from_stride == run_bytes_ && axis.to_stride == run_bytes_) {
        run_bytes_ *= axis.count;
      } else {
        axes_.push_back(axis);
      }
    }
  }

  int64_t run_bytes() const { return run_bytes_; }

  // Whether a run of several rows is one run of bytes.
  bool rows_join() const {
    return axes_.empty() && from_pitch_ == run_bytes_ && part_.strides[0] == run_bytes_;
  }

  // Calls `run(offset in the chunk, destination, bytes)`.
  template <typename Function>
  void ForEachRun(Function run) const {
    const int64_t to_pitch = part_.strides[0];
    const bool joined = rows_join();
    for (const RowRun& rows : visit_.rows) {
      const int64_t from = from_offset_ + rows.from * from_pitch_;
      std::byte* to = part_.destination + visit_.column->to_offset + rows.to * to_pitch;
      if (joined) {
        run(from, to, run_bytes_ * rows.count);
        continue;
      }
      for (int64_t row = 0; row < rows.count; ++row) {
        Walk(axes_.size(), from + row * from_pitch_, to + row * to_pitch, run);
      }
    }
  }

 private:
  struct Axis {
    int64_t count;
    int64_t from_stride;
    int64_t to_stride;
  };

  template <typename Function>
  void Walk(size_t depth, int64_t from, std::byte* to, Function& run) const {
    const int64_t bytes = run_bytes_;
    if (depth == 0) return run(from, to, bytes);
    const Axis axis = axes_[depth - 1];
    for (int64_t i = 0; i < axis.count; ++i, from += axis.from_stride, to += axis.to_stride) {
      if (depth == 1) {
        run(from, to, bytes);
      } else {
        Walk(depth - 1, from, to, run);
      }
    }
  }

  const Part& part_;
  const Visit& visit_;
  int64_t from_pitch_;
  int64_t from_offset_ = 0;
  int64_t run_bytes_;
  absl::InlinedVector<Axis, 4> axes_;  // innermost first
};

// A transposed chunk goes element by element, where a call to memcpy would dominate.
template <size_t kBytes>
void GatherSmall(const RowPattern& pattern, const std::byte* chunk) {
  pattern.ForEachRun([chunk](int64_t from, std::byte* to, int64_t /*bytes*/) {
    std::memcpy(to, chunk + from, kBytes);
  });
}

template <typename Word, typename Swap>
void SwapWords(MutableBytes bytes, Swap swap) {
  for (size_t i = 0; i < bytes.size(); i += sizeof(Word))
    Store(swap(Load<Word>(&bytes[i])), &bytes[i]);
}

}  // namespace

void Gather(const Part& part, const Visit& visit, const std::byte* chunk, ShapeView strides) {
  const RowPattern pattern(part, visit, strides);
  switch (pattern.rows_join() ? 0 : pattern.run_bytes()) {
    case 1:
      return GatherSmall<1>(pattern, chunk);
    case 2:
      return GatherSmall<2>(pattern, chunk);
    case 4:
      return GatherSmall<4>(pattern, chunk);
    case 8:
      return GatherSmall<8>(pattern, chunk);
    default:
      pattern.ForEachRun([chunk](int64_t from, std::byte* to, int64_t bytes) {
        std::memcpy(to, chunk + from, bytes);
      });
  }
}

void Fill(const Part& part, const Visit& visit, Bytes element) {
  RowPattern(part, visit, part.strides)
      .ForEachRun([element](int64_t, std::byte* to, int64_t bytes) {
        std::memcpy(to, element.data(), element.size());
        for (int64_t done = std::ssize(element); done < bytes; done *= 2) {
          std::memcpy(to + done, to, std::min(done, bytes - done));
        }
      });
}

void AppendExtents(const Part& part, const Visit& visit, int64_t offset, ShapeView strides,
                   std::vector<Extent>& extents) {
  RowPattern(part, visit, strides).ForEachRun([&](int64_t from, std::byte* to, int64_t bytes) {
    extents.push_back({offset + from, MutableBytes(to, bytes)});
  });
}

std::byte* WholeChunkDestination(const Part& part, const Visit& visit, ShapeView strides,
                                 int64_t chunk_bytes) {
  if (visit.rows.size() != 1) return nullptr;
  const RowRun& rows = visit.rows[0];
  const RowPattern pattern(part, visit, strides);
  // One run of the chunk's whole size can only be the chunk.
  const int64_t first_run_bytes = pattern.run_bytes() * (pattern.rows_join() ? rows.count : 1);
  if (first_run_bytes != chunk_bytes) return nullptr;
  return part.destination + visit.column->to_offset + rows.to * part.strides[0];
}

void SwapBytes(MutableBytes bytes, int64_t word_bytes) {
  if (word_bytes == 2) SwapWords<uint16_t>(bytes, [](uint16_t w) { return __builtin_bswap16(w); });
  if (word_bytes == 4) SwapWords<uint32_t>(bytes, [](uint32_t w) { return __builtin_bswap32(w); });
  if (word_bytes == 8) SwapWords<uint64_t>(bytes, [](uint64_t w) { return __builtin_bswap64(w); });
}

void SwapGathered(const Part& part, const Visit& visit, int64_t word_bytes) {
  RowPattern(part, visit, part.strides).ForEachRun([=](int64_t, std::byte* to, int64_t bytes) {
    SwapBytes(MutableBytes(to, bytes), word_bytes);
  });
}

}  // namespace chunkfeed::server
