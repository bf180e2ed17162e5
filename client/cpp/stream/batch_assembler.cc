#include "client/cpp/stream/batch_assembler.h"

#include "common/size.h"

namespace chunkfeed::client {
namespace {

// From this size, a batch would only push the frames still to be copied out of the cache.
constexpr int64_t kNonTemporalBytes = 16 * kKiB;

// A share's rows lie scattered, and shorter ones than this go to a GPU with their whole array.
constexpr int64_t kOwnGpuCopyBytes = 256 * kKiB;

absl::Status SentTwice() { return Damaged("the daemon sent some bytes twice"); }

absl::Status NotItsMemory() {
  return Damaged("the daemon reports bytes in memory that it does not have");
}

void CopyBytes(ScatteredBytes& bytes, std::byte* to, int64_t count) {
  const MutableBytes target(to, count);
  count >= kNonTemporalBytes ? bytes.CopyToNonTemporal(target) : bytes.CopyTo(target);
}

// A call for each value of a table's column would cost many times the copy.
template <typename Word>
void ScatterWords(ScatteredBytes& bytes, std::span<const int64_t> rows, int64_t first_row,
                  std::byte* array) {
  std::array<Word, 1024> words;
  for (size_t count = 0; !rows.empty(); rows = rows.subspan(count)) {
    count = std::min(words.size(), rows.size());
    bytes.CopyTo(std::as_writable_bytes(std::span(words).first(count)));
    for (size_t i = 0; i < count; ++i)
      std::memcpy(array + (rows[i] - first_row) * sizeof(Word), &words[i], sizeof(Word));
  }
}

void CopyRange(ReceivedRange range, const Layout& layout, std::byte* buffer) {
  ScatteredBytes& bytes = range.bytes.value();
  std::byte* array = buffer + layout.arrays[range.array].offset;
  if (range.rows.empty()) return CopyBytes(bytes, array + range.offset, range.length);
  const int64_t first_row = range.batch * layout.rows;
  const int64_t row_bytes = layout.arrays[range.array].sample_bytes;
  if (row_bytes == 1) return ScatterWords<uint8_t>(bytes, range.rows, first_row, array);
  if (row_bytes == 2) return ScatterWords<uint16_t>(bytes, range.rows, first_row, array);
  if (row_bytes == 4) return ScatterWords<uint32_t>(bytes, range.rows, first_row, array);
  if (row_bytes == 8) return ScatterWords<uint64_t>(bytes, range.rows, first_row, array);
  for (const int64_t row : range.rows)
    CopyBytes(bytes, array + (row - first_row) * row_bytes, row_bytes);
}

// For a range of "_valid", which has a byte for each row. False if one was seen before.
bool MarkRows(const ReceivedRange& range, int64_t batch_rows, std::vector<bool>& seen) {
  for (int64_t i = 0; i < range.length; ++i) {
    const int64_t row =
        range.rows.empty() ? range.offset + i : range.rows[i] - range.batch * batch_rows;
    if (seen[row]) return false;
    seen[row] = true;
  }
  return true;
}

}  // namespace

BatchAssembler::BatchAssembler(Plan plan, bool in_shares, std::function<void()> on_decoded)
    : plan_(std::move(plan)),
      in_shares_(in_shares),
      on_decoded_(std::move(on_decoded)),
      is_stored_(plan_.layout->arrays.size()),
      decode_counters_(plan_.decoding != nullptr ? plan_.layout->arrays.size() : 0) {
  if (plan_.decoding == nullptr) return;
  pieces_.emplace(*plan_.decoding);
  for (const auto& stored : plan_.schema.stored_arrays()) is_stored_[stored.array()] = true;
}

absl::StatusOr<std::shared_ptr<BatchBuffer>> BatchAssembler::NewBuffer(const Layout& layout) {
  const Clock::time_point start = Clock::now();
  CF_ASSIGN_OR_RETURN(std::shared_ptr<BatchBuffer> buffer,
                      plan_.buffers->Take(layout.buffer_bytes));
  if (buffer->gpu()) gpu_wait_seconds_ += SecondsSince(start);
  return buffer;
}

absl::StatusOr<uint64_t> BatchAssembler::Offer(int64_t batch) {
  CF_ASSIGN_OR_RETURN(const std::shared_ptr<BatchBuffer> buffer, NewBuffer(*plan_.layout));
  buffer->daemon_may_write = true;
  const MutexLock lock(mutex_);
  offered_[batch] = buffer;
  return buffer->region();
}

std::shared_ptr<const Layout> BatchAssembler::LayoutToAttach(int64_t batch) {
  if (!plan_.schema.ragged()) return plan_.layout;
  const MutexLock lock(mutex_);
  const auto begun = without_memory_.find(batch);
  return begun == without_memory_.end() ? nullptr : begun->second.layout;
}

absl::Status BatchAssembler::Attach(int64_t batch, std::unique_ptr<FrameworkMemory> memory) {
  std::shared_ptr<BatchBuffer> buffer;
  {
    const MutexLock lock(mutex_);
    const auto begun = without_memory_.extract(batch);
    if (!begun) {
      without_buffer_[batch] = std::move(memory);
      return absl::OkStatus();
    }
    buffer = begun.mapped().buffer;
  }
  return buffer->Attach(std::move(memory));
}

absl::StatusOr<std::shared_ptr<const Layout>> BatchAssembler::LayoutOf(
    const v1::StreamResponse& head) {
  const auto& segments = head.segments().empty() ? head.placed() : head.segments();
  if (!plan_.schema.ragged() || segments.empty()) return plan_.layout;
  const auto stray = [] { return Damaged("the daemon sent shapes that do not fit the stream"); };
  if (head.sample_shapes_size() != plan_.schema.arrays_size()) return stray();
  v1::Schema own;
  for (int i = 0; i < head.sample_shapes_size(); ++i) {
    v1::Schema::Array& array = *own.add_arrays() = plan_.schema.arrays(i);
    if (array.sample_shape_size() != head.sample_shapes(i).values_size()) return stray();
    *array.mutable_sample_shape() = head.sample_shapes(i).values();
  }
  CF_ASSIGN_OR_RETURN(Layout layout, Layout::Of(own, plan_.layout->rows));
  const MutexLock lock(mutex_);
  const auto begun = filling_.find(segments[0].row() / layout.rows);
  if (begun == filling_.end()) return std::make_shared<const Layout>(std::move(layout));
  if (*begun->second.layout != layout) return stray();
  return begun->second.layout;
}

absl::Status BatchAssembler::AddFrame(Call::Message& message, size_t sender, int64_t row_limit) {
  CF_ASSIGN_OR_RETURN(const std::shared_ptr<const Layout> layout, LayoutOf(message.head));
  CF_RETURN_IF_ERROR(ForEachRange(message, *layout, row_limit, [&](const ReceivedRange& range) {
    return AddRange(layout, range);
  }));
  if (message.head.stored_chunks().empty()) return absl::OkStatus();
  if (!pieces_) return StrayFrame();
  return pieces_->Add(message, sender, *plan_.layout, row_limit,
                      [this](ReceivedChunk chunk) { return AddChunk(std::move(chunk)); });
}

absl::Status BatchAssembler::AddRange(const std::shared_ptr<const Layout>& layout,
                                      const ReceivedRange& range) {
  CF_ASSIGN_OR_RETURN(Filling * filling, Begin(layout, range, /*is_chunk=*/false));
  BatchBuffer& buffer = *filling->buffer;
  if (is_stored_[range.array])
    decode_counters_.bytes[range.array][static_cast<size_t>(DecodedOn::kDaemon)] += range.length;
  if (range.bytes) {
    CopyRange(range, *layout, buffer.host());
  } else if (buffer.region() == 0) {
    return NotItsMemory();
  } else {
    shared_bytes_ += range.length;
  }
  if (const Layout::Array& array = layout->arrays[range.array];
      !WaitsForSeal(*layout, range.array)) {
    if (range.rows.empty())
      CF_RETURN_IF_ERROR(buffer.Written({range.array, range.offset, range.length}));
    for (const int64_t row : range.rows) {
      CF_RETURN_IF_ERROR(buffer.Written(
          {range.array, row % layout->rows * array.sample_bytes, array.sample_bytes}));
    }
  }
  if (!End(*filling)) return absl::OkStatus();
  CF_RETURN_IF_ERROR(Seal(*filling, range.batch));
  MarkSealed(*filling);
  return absl::OkStatus();
}

absl::Status BatchAssembler::AddChunk(ReceivedChunk chunk) {
  if (!is_stored_[chunk.array]) return StrayFrame();
  const ReceivedRange range = {chunk.batch, chunk.array, chunk.offset, chunk.encoding->box_bytes,
                               ScatteredBytes()};
  CF_ASSIGN_OR_RETURN(Filling * filling, Begin(plan_.layout, range, /*is_chunk=*/true));
  plan_.decoding->threads().Post([this, filling, chunk = std::move(chunk)]() mutable {
    const int64_t batch = chunk.batch;
    const size_t sender = chunk.sender;
    if (!cancelled_) {
      filling->decoder->Decode(std::move(chunk));
      if (End(*filling)) {
        filling->decoder->Fail(Seal(*filling, batch), sender);
        MarkSealed(*filling);
        on_decoded_();
      }
    }
    const MutexLock lock(mutex_);
    if (--decoding_ == 0) decoded_.notify_all();
  });
  return absl::OkStatus();
}

void BatchAssembler::AwaitDecoders() {
  MutexLock lock(mutex_);
  while (decoding_ > 0) lock.Wait(decoded_);
}

// The result stays until End, and for the last writer until MarkSealed.
absl::StatusOr<BatchAssembler::Filling*> BatchAssembler::Begin(
    const std::shared_ptr<const Layout>& layout, const ReceivedRange& range, bool is_chunk) {
  const MutexLock lock(mutex_);
  if (range.batch < taken_) return SentTwice();
  Filling& filling = filling_[range.batch];
  if (filling.buffer == nullptr) CF_RETURN_IF_ERROR(Start(filling, layout, range));
  if (filling.layout != layout && *filling.layout != *layout)
    return Damaged("the daemon gave a batch two shapes");
  if (range.length > filling.missing_bytes || (in_shares_ && range.array == layout->valid_array() &&
                                               !MarkRows(range, layout->rows, filling.rows_seen)))
    return SentTwice();
  filling.missing_bytes -= range.length;
  ++filling.writers;
  if (is_chunk && filling.decoder == nullptr) {
    filling.decoder =
        std::make_unique<BatchDecoder>(*plan_.decoding, decode_counters_, layout, filling.buffer);
  }
  decoding_ += is_chunk ? 1 : 0;
  return &filling;
}

// For the first range of a batch.
absl::Status BatchAssembler::Start(Filling& filling, const std::shared_ptr<const Layout>& layout,
                                   const ReceivedRange& range) {
  const auto offered = offered_.extract(range.batch);
  // A ragged batch may have outgrown what was offered, and then comes in frames.
  const bool fits = offered && offered.mapped()->capacity >= layout->buffer_bytes;
  if (!fits && !range.bytes) return NotItsMemory();
  CF_ASSIGN_OR_RETURN(filling.buffer, fits ? offered.mapped() : NewBuffer(*layout));
  filling.buffer->Begin(layout);
  filling.layout = layout;
  filling.missing_bytes = plan_.steps.RowsIn(range.batch) * layout->sample_bytes;
  filling.rows_seen.resize(in_shares_ ? layout->rows : 0);
  if (auto memory = without_buffer_.extract(range.batch))
    return filling.buffer->Attach(std::move(memory.mapped()));
  if (plan_.attaches_memory) without_memory_[range.batch] = {layout, filling.buffer};
  return absl::OkStatus();
}

// A copy of a whole array would overwrite the chunks that the GPU has decoded.
bool BatchAssembler::WaitsForSeal(const Layout& layout, size_t array) const {
  return in_shares_ && layout.arrays[array].sample_bytes < kOwnGpuCopyBytes && !is_stored_[array];
}

// True for the last writer of a batch that has all its bytes.
bool BatchAssembler::End(Filling& filling) {
  const MutexLock lock(mutex_);
  return --filling.writers == 0 && filling.missing_bytes == 0;
}

absl::Status BatchAssembler::Seal(Filling& filling, int64_t batch) const {
  BatchBuffer& buffer = *filling.buffer;
  for (size_t i = 0; i < filling.layout->arrays.size(); ++i) {
    if (!WaitsForSeal(*filling.layout, i) || filling.layout->arrays[i].sample_bytes == 0) continue;
    CF_RETURN_IF_ERROR(
        buffer.Written({i, 0, plan_.steps.RowsIn(batch) * filling.layout->arrays[i].sample_bytes}));
  }
  if (filling.decoder != nullptr) filling.decoder->LaunchRest();
  buffer.daemon_may_write = false;
  return buffer.Seal();
}

void BatchAssembler::MarkSealed(Filling& filling) {
  const MutexLock lock(mutex_);
  filling.sealed = true;
}

void BatchAssembler::TakeWhole(absl::FunctionRef<void(Written)> take) {
  const MutexLock lock(mutex_);
  for (auto next = filling_.begin();
       next != filling_.end() && next->first == taken_ && next->second.sealed;
       next = filling_.erase(next), ++taken_)
    take(std::move(next->second));
}

}  // namespace chunkfeed::client
