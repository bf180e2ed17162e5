#include "server/pipeline/piece.h"

#include <sys/mman.h>

#include <algorithm>

#include "server/pipeline/nanoseconds.h"

namespace chunkfeed::server {
namespace {

int64_t SlabBytes(const StreamContext& context, const Cut& cut, const Slab& slab) {
  return std::ssize(cut.samples) * Product(slab.extent) * context.field(slab.field).type.bytes;
}

// One call for a range costs about half of what a fault for each page does.
void MapPages(MutableBytes bytes) {
  static const auto kPageBytes = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const uintptr_t before = reinterpret_cast<uintptr_t>(bytes.data()) % kPageBytes;
  madvise(bytes.data() - before, bytes.size() + before, MADV_POPULATE_WRITE);
}

// Lays the piece out, writes the sample numbers, and plans the rest.
std::vector<Part> Plan(const StreamContext& context, const Order& order,
                       std::span<const int64_t> array_offsets, const Cut& cut, Piece& piece) {
  MutableBytes rest = piece.buffer.bytes();
  const auto add_segment = [&](size_t output, int64_t offset, size_t bytes) {
    if (cut.memory != nullptr) {
      const int64_t row_bytes = context.sampling.outputs[output].sample_bytes();
      rest =
          cut.memory->bytes.subspan(array_offsets[output] + cut.row_in_batch * row_bytes + offset);
      if (cut.memory->uses == 1) MapPages(rest.first(bytes));
    }
    if (bytes > 0) piece.segments.push_back({output, cut.first_row, offset, rest.first(bytes)});
    return std::exchange(rest, rest.subspan(bytes)).data();
  };
  std::vector<Part> parts;
  for (const Slab& slab : cut.slabs) {
    const Field& field = context.field(slab.field);
    const Shape strides = CStrides(field.shape, field.type.bytes);
    int64_t offset = 0;
    for (size_t axis = 0; axis < slab.origin.size(); ++axis)
      offset += slab.origin[axis] * strides[axis + 1];
    const auto last_use = [&](int64_t sample_end) {
      return field.chunk_shape[0] == 1 ? cut.last_position : order.LastUse(cut.group, sample_end);
    };
    std::byte* destination = add_segment(slab.field, offset, SlabBytes(context, cut, slab));
    parts.push_back(PlanPart(field, slab, cut.samples, destination, last_use));
    parts.back().may_borrow = cut.may_borrow && cut.memory == nullptr && LendsChunks(field);
  }
  if (cut.ends_rows) {
    const size_t fields = context.sampling.dataset.fields.size();
    const Bytes indices = std::as_bytes(std::span(cut.samples));
    std::ranges::copy(indices, add_segment(fields, 0, indices.size()));
    std::byte* valid = add_segment(fields + 1, 0, cut.samples.size());
    std::memset(valid, 0, cut.samples.size());
    std::memset(valid, 1, cut.valid_rows);
  }
  return parts;
}

absl::Status ConvertTimes(const Sampling& sampling, const Piece& piece) {
  const std::vector<Field>& fields = sampling.dataset.fields;
  for (const Piece::Segment& segment : piece.segments) {
    if (segment.output >= fields.size()) continue;
    const Field& field = fields[segment.output];
    if (field.type == sampling.outputs[segment.output].type) continue;
    CF_RETURN_IF_ERROR(
        Within(sampling.dataset.Context(field.name), ToNanoseconds(field.type, segment.bytes)));
  }
  return absl::OkStatus();
}

}  // namespace

absl::InlinedVector<Bytes, 4> Piece::Contents(Bytes range) const {
  absl::InlinedVector<Bytes, 4> contents;
  const std::byte* next = range.data();
  const std::byte* const end = std::to_address(range.end());
  for (const Loan& loan : loans) {
    const Bytes lent = loan.chunk->buffer.bytes();
    const std::byte* from = std::max(next, loan.destination);
    const std::byte* to = std::min(end, loan.destination + lent.size());
    if (from >= to) continue;
    if (next < from) contents.emplace_back(next, from);
    contents.push_back(lent.subspan(from - loan.destination, to - from));
    next = to;
  }
  if (next < end) contents.emplace_back(next, end);
  return contents;
}

void AssemblePiece(const std::shared_ptr<StreamContext>& context, const Order& order,
                   std::span<const int64_t> array_offsets, Cut cut,
                   absl::AnyInvocable<void(absl::StatusOr<Piece>)> done) {
  int64_t bytes = cut.ends_rows ? std::ssize(cut.samples) * 9 : 0;
  for (const Slab& slab : cut.slabs) bytes += SlabBytes(*context, cut, slab);
  const bool in_place = cut.memory != nullptr;
  auto assemble = [context, &order, array_offsets, cut = std::move(cut),
                   done = std::move(done)](absl::StatusOr<std::vector<Buffer>> buffers) mutable {
    if (!buffers.ok()) return done(buffers.status());
    Piece piece{
        .buffer = std::move(buffers->front()), .memory = cut.memory, .ends_batch = cut.ends_batch};
    std::vector<Part> parts = Plan(*context, order, array_offsets, cut, piece);
    auto assembled = [&sampling = context->sampling, piece = std::move(piece),
                      done = std::move(done)](absl::StatusOr<std::vector<Loan>> loans) mutable {
      const absl::Status status = loans.ok() ? ConvertTimes(sampling, piece) : loans.status();
      if (!status.ok()) return done(status);
      piece.loans = *std::move(loans);
      std::ranges::sort(piece.loans, {}, &Loan::destination);
      done(std::move(piece));
    };
    Assembly::Start(context, std::move(parts), std::move(assembled));
  };
  if (in_place) return assemble(std::vector<Buffer>(1));
  context->engine.memory.Take({bytes}, std::move(assemble));
}

}  // namespace chunkfeed::server
