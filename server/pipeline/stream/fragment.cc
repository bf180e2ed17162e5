#include "server/pipeline/stream/fragment.h"

#include <algorithm>
#include <numeric>
#include "common/copy.h"
#include "server/pipeline/gather/gather.h"
#include "server/pipeline/stream/short_rows.h"
#include "server/sampling/trailers.h"

namespace chunkfeed::server {
namespace {

int64_t TileBytes(const FragmentPlan& fragment_plan, const SampleTile& tile) {
  return std::ssize(fragment_plan.samples) * Product(tile.extent) *
         fragment_plan.batch->sampling.outputs[tile.output].type.bytes;
}

int64_t OffsetInSample(const Output& output, const SampleTile& tile) {
  const Shape strides = CStrides(output.sample_shape, output.type.bytes);
  return std::inner_product(strides.begin(), strides.end(), tile.origin.begin(), int64_t{0});
}

// The last position at which the stream may need a chunk that a fragment has touched.
int64_t LastPosition(const StreamContext& context, const Order& order,
                     const FragmentPlan& fragment_plan, size_t field, int64_t chunk) {
  if (!context.is_packed_rows(field)) {
    if (fragment_plan.batch->fields[field].resident) return order.length();
    if (!context.sampling.usages[field].shared) return fragment_plan.last_position;
  }
  const SampledField source = context.source(field);
  const OrderRule& rule = context.sampling.rule;
  return order.LastUse(
      fragment_plan.group,
      rule.sources.size() > 1 ? rule.SourceOf(source.PartWithChunk(chunk).first_sample) : 0,
      [&] { return LastSampleIn(source, chunk); });
}

// What fills a fragment.
struct Work {
  const Samples samples;  // until it has been planned
  std::vector<GatherPlan> gathers;
  // For the fields in the stream's packed rows: the fragment's records, and where their values go.
  Buffer records;
  std::vector<std::pair<OutputMapping, std::byte*>> packed_rows_mappings;
  std::vector<GatherPlan> packed;  // unless they could be moved at once
  absl::Status status;             // of what was gathered while it was planned
};

// A ragged batch has brought its lists' values along.
absl::Status GatherLists(const GatherPlan& gather, std::span<const std::byte* const> row_values) {
  Gatherer gatherer(gather);
  for (const ChunkAccess& access : gather.accesses) {
    CF_RETURN_IF_ERROR(gatherer.Gather(access, row_values[access.rows[0].row],
                                       CStrides(*access.shape, gather.item_bytes)));
  }
  return absl::OkStatus();
}

void PlanTile(StreamContext& context, const Order& order, const FragmentPlan& fragment_plan,
              const SampleTile& tile, std::byte* destination, Work& work) {
  const Output& output = fragment_plan.batch->sampling.outputs[tile.output];
  for (const Member& member : output.members) {
    const SampledField source = SampledFieldOf(fragment_plan.batch->sampling, member.field);
    const std::optional<OutputMapping> mapping = MappingOf(output, member, tile);
    if (!mapping) continue;
    const auto last_use = [&](int64_t chunk) {
      // A list's chunk is the ragged planner's to pin.
      return source.field.ragged_rows
                 ? 0
                 : LastPosition(context, order, fragment_plan, member.field, chunk);
    };
    if (context.is_packed(member.field)) {
      work.packed_rows_mappings.emplace_back(*mapping, destination);
      continue;
    }
    if (context.has_short_rows(member.field) &&
        GatherShortRows(context, fragment_plan, *mapping, destination))
      continue;
    GatherPlan& gather = work.gathers.emplace_back(
        PlanGather(source, *mapping, work.samples, destination, last_use));
    if (const std::optional<RaggedBatch>& ragged = fragment_plan.batch->ragged;
        ragged && context.sampling.IsRagged(member.field)) {
      ClipToShapes(gather, [&](int64_t row) -> const Shape& {
        return ragged->stored_shapes[member.field][fragment_plan.row_in_batch + row];
      });
      if (source.field.ragged_rows) {
        const absl::Status status = GatherLists(
            gather,
            std::span(ragged->row_values[member.field]).subspan(fragment_plan.row_in_batch));
        if (!status.ok())
          work.status.Update(Within(context.sampling.dataset.Context(source.field.name), status));
        work.gathers.pop_back();
        continue;
      }
    }
    const FieldPlan& plan = fragment_plan.batch->fields[member.field];
    gather.non_temporal = fragment_plan.non_temporal();
    gather.zero_copy = fragment_plan.zero_copy && fragment_plan.memory == nullptr && plan.zero_copy;
    if (!plan.overlapping) continue;
    for (ChunkAccess& access : gather.accesses)
      access.last_use.offset = INT64_MAX;  // another output may want it
  }
}

void PlanPackedRows(StreamContext& context, const Order& order, const FragmentPlan& fragment_plan,
                    Work& work) {
  const size_t index = context.packed_rows_index();
  std::vector<RowMove> moves;
  for (const auto& [mapping, destination] : work.packed_rows_mappings) {
    const auto move = RowMoveOf(context.source(mapping.field), mapping,
                                context.packed_rows->offsets[mapping.field], destination);
    if (move) moves.push_back(*move);
  }
  // Many short moves for each row are slower than a pass for each over the records.
  const bool at_once =
      moves.size() == work.packed_rows_mappings.size() && fragment_plan.tiles.size() <= 8;
  if (context.has_short_rows(index) && at_once &&
      MoveShortRows(context, fragment_plan, index, moves))
    return;
  for (const auto& [mapping, destination] : work.packed_rows_mappings) {
    work.packed.push_back(PlanGather(context.source(mapping.field), mapping,
                                     Samples(std::span(fragment_plan.samples).first(1)),
                                     destination, [](int64_t) { return 0; }));
  }
  const OutputMapping mapping = WholeMapping(index, context.packed_rows->selection, 1, 0,
                                             context.packed_rows->record_bytes());
  std::byte* records = work.records.bytes().data();
  if (context.has_short_rows(index) && !at_once &&
      GatherShortRows(context, fragment_plan, mapping, records))
    return;
  work.gathers.push_back(PlanGather(
      context.source(index), mapping, work.samples, records,
      [&](int64_t chunk) { return LastPosition(context, order, fragment_plan, index, chunk); }));
}

// Writes what comes from no file: the true shapes, and the zeros that samples are padded with.
void PrepareRaggedTile(const RaggedBatch& ragged, const FragmentPlan& fragment_plan,
                       const SampleTile& tile, MutableBytes bytes) {
  const Output& output = fragment_plan.batch->sampling.outputs[tile.output];
  if (output.role == Output::Role::kShape) {
    const int64_t from = fragment_plan.row_in_batch * output.sample_shape[0] + tile.origin[0];
    std::memcpy(bytes.data(), &ragged.true_shapes[output.subject][from], bytes.size());
    return;
  }
  const ShapeView true_shapes = ragged.true_shapes[tile.output];
  const size_t rank = output.sample_shape.size();
  const size_t row_bytes = bytes.size() / fragment_plan.samples.size();
  for (size_t row = 0; !true_shapes.empty() && row < fragment_plan.samples.size(); ++row) {
    if (!std::ranges::equal(true_shapes.subspan((fragment_plan.row_in_batch + row) * rank, rank),
                            output.sample_shape))
      std::ranges::fill(bytes.subspan(row * row_bytes, row_bytes), std::byte{0});
  }
}

// Fills the rows of padded windows with zeros, which their stored elements then overwrite.
void ZeroPaddedRows(const Sampling& sampling, std::span<const int64_t> samples,
                    MutableBytes bytes) {
  const size_t row_bytes = bytes.size() / samples.size();
  for (size_t row = 0; row < samples.size(); ++row) {
    const Part& part = PartWith(sampling.parts, samples[row]);
    if (part.grid.IsPadded(samples[row] - part.first_sample))
      std::ranges::fill(bytes.subspan(row * row_bytes, row_bytes), std::byte{0});
  }
}

// Lays the fragment out, writes the trailers and any short rows, and plans the rest.
void Plan(StreamContext& context, const Order& order, const FragmentPlan& fragment_plan,
          Fragment& fragment, Work& work) {
  const std::vector<Output>& outputs = fragment_plan.batch->sampling.outputs;
  MutableBytes rest = fragment.buffer.bytes();
  const auto add_segment = [&](size_t output, int64_t offset, size_t bytes) {
    const int64_t row_bytes = fragment_plan.batch->sampling.outputs[output].sample_bytes();
    if (fragment_plan.memory != nullptr) {
      rest = fragment_plan.memory->bytes.subspan(fragment_plan.array_offsets[output] +
                                                 fragment_plan.row_in_batch * row_bytes + offset);
      fragment_plan.memory->Prepare(rest.first(bytes));
    }
    if (bytes > 0)
      fragment.segments.push_back(
          {output, fragment_plan.first_row, offset, rest.first(bytes), row_bytes});
    return std::exchange(rest, rest.subspan(bytes)).first(bytes);
  };
  for (const SampleTile& tile : fragment_plan.tiles) {
    const Output& output = fragment_plan.batch->sampling.outputs[tile.output];
    const MutableBytes bytes =
        add_segment(tile.output, OffsetInSample(output, tile), TileBytes(fragment_plan, tile));
    if (fragment_plan.batch->ragged)
      PrepareRaggedTile(*fragment_plan.batch->ragged, fragment_plan, tile, bytes);
    if (context.sampling.pads && !output.members.empty())
      ZeroPaddedRows(context.sampling, fragment_plan.samples, bytes);
    PlanTile(context, order, fragment_plan, tile, bytes.data(), work);
  }
  if (context.packed_rows != nullptr) PlanPackedRows(context, order, fragment_plan, work);
  for (size_t i = 0; fragment_plan.ends_rows && i < outputs.size(); ++i) {
    if (!outputs[i].is_trailer()) continue;
    WriteTrailer(context.sampling, outputs[i],
                 {fragment_plan.samples, fragment_plan.flips, fragment_plan.valid_rows},
                 add_segment(i, 0, fragment_plan.samples.size() * outputs[i].type.bytes));
  }
}

using Assembled = absl::AnyInvocable<void(absl::StatusOr<Fragment>)>;

// Takes the tiles that are sent as stored out of the plan. The result reads their chunks into the
// fragment that it is given, and passes that on to `done`.
Assembled WithStoredTiles(const std::shared_ptr<StreamContext>& context, const Order& order,
                          FragmentPlan& fragment_plan, Assembled done) {
  const Sampling& sampling = fragment_plan.batch->sampling;
  const auto is_stored = [&](const SampleTile& tile) {
    return sampling.outputs[tile.output].sent_stored;
  };
  if (std::ranges::none_of(fragment_plan.tiles, is_stored)) return done;
  const Samples samples(fragment_plan.samples, fragment_plan.flips);
  std::vector<StoredGather> gathers;
  for (const SampleTile& tile : fragment_plan.tiles) {
    if (!is_stored(tile)) continue;
    const Output& output = sampling.outputs[tile.output];
    for (const Member& member : output.members) {
      const std::optional<OutputMapping> mapping = MappingOf(output, member, tile);
      if (!mapping) continue;
      const auto last_use = [&](int64_t chunk) {
        return LastPosition(*context, order, fragment_plan, member.field, chunk);
      };
      gathers.push_back(
          {PlanGather(SampledFieldOf(sampling, member.field), *mapping, samples, nullptr, last_use),
           tile.output, OffsetInSample(output, tile)});
    }
  }
  std::erase_if(fragment_plan.tiles, is_stored);
  std::vector<int64_t> rows = fragment_plan.rows;
  for (size_t i = rows.size(); i < fragment_plan.samples.size(); ++i)
    rows.push_back(fragment_plan.first_row + static_cast<int64_t>(i));
  return [context, gathers = std::move(gathers), rows = std::move(rows),
          done = std::move(done)](absl::StatusOr<Fragment> fragment) mutable {
    if (!fragment.ok()) return done(fragment.status());
    ReadStoredChunks(context, std::move(gathers), std::move(rows),
                     [fragment = *std::move(fragment),
                      done = std::move(done)](absl::StatusOr<StoredChunks> stored) mutable {
                       if (!stored.ok()) return done(stored.status());
                       fragment.stored = *std::move(stored);
                       done(std::move(fragment));
                     });
  };
}

}  // namespace

absl::InlinedVector<Bytes, 4> Fragment::Contents(Bytes range) const {
  absl::InlinedVector<Bytes, 4> contents;
  const std::byte* next = range.data();
  const std::byte* const end = std::to_address(range.end());
  for (const ZeroCopySlice& slice : slices) {
    const Bytes cached = slice.chunk->buffer.bytes();
    const std::byte* from = std::max(next, slice.destination);
    const std::byte* to = std::min(end, slice.destination + cached.size());
    if (from >= to) continue;
    if (next < from) contents.emplace_back(next, from);
    contents.push_back(cached.subspan(from - slice.destination, to - from));
    next = to;
  }
  if (next < end) contents.emplace_back(next, end);
  return contents;
}

Fragment Fragment::CopyTo(std::shared_ptr<BatchMemory> batch_memory,
                          std::span<const int64_t> array_offsets, int64_t first_row) const {
  Fragment copy = {.memory = std::move(batch_memory),
                   .segments = segments,
                   .ends_batch = ends_batch,
                   .rows_done = rows_done,
                   .samples = samples,
                   .shapes = shapes};
  for (Segment& segment : copy.segments) {
    std::byte* to =
        &copy.memory->bytes[array_offsets[segment.output] +
                            (segment.row - first_row) * segment.row_bytes + segment.offset];
    copy.memory->Prepare({to, segment.bytes.size()});
    for (const Bytes bytes : Contents(std::exchange(segment.bytes, {to, segment.bytes.size()})))
      CopyNonTemporal(std::exchange(to, to + bytes.size()), bytes);
  }
  FenceNonTemporal();
  return copy;
}

void AssembleFragment(const std::shared_ptr<StreamContext>& context, const Order& order,
                      FragmentPlan fragment_plan,
                      absl::AnyInvocable<void(absl::StatusOr<Fragment>)> done) {
  if (fragment_plan.samples.empty()) return done(Fragment{.rows_done = fragment_plan.rows_done});
  done = WithStoredTiles(context, order, fragment_plan, std::move(done));
  int64_t bytes = fragment_plan.ends_rows
                      ? std::ssize(fragment_plan.samples) * context->sampling.trailer_bytes()
                      : 0;
  for (const SampleTile& tile : fragment_plan.tiles) bytes += TileBytes(fragment_plan, tile);
  std::vector<int64_t> sizes = {fragment_plan.memory != nullptr ? 0 : bytes};
  if (context->packed_rows != nullptr)
    sizes.push_back(std::ssize(fragment_plan.samples) * context->packed_rows->record_bytes());
  auto assemble = [context, &order, fragment_plan = std::move(fragment_plan),
                   done = std::move(done)](absl::StatusOr<std::vector<Buffer>> buffers) mutable {
    if (!buffers.ok()) return done(buffers.status());
    Fragment fragment{.buffer = std::move(buffers->front()),
                      .memory = fragment_plan.memory,
                      .ends_batch = fragment_plan.ends_batch,
                      .rows = std::move(fragment_plan.rows),
                      .rows_done = fragment_plan.rows_done,
                      .samples = fragment_plan.ends_rows ? std::ssize(fragment_plan.samples) : 0,
                      .shapes = fragment_plan.batch->ragged
                                    ? fragment_plan.batch->ragged->padded_shapes
                                    : nullptr};
    Work work{.samples = Samples(fragment_plan.samples, fragment_plan.flips),
              .records = buffers->size() > 1 ? std::move(buffers->back()) : Buffer()};
    const Clock::time_point planned_from = Clock::now();
    Plan(*context, order, fragment_plan, fragment, work);
    context->counters().decode_seconds += SecondsSince(planned_from);
    if (!work.status.ok()) return done(work.status);
    std::vector<GatherPlan> gathers = std::move(work.gathers);
    auto assembled = [&context = *context, fragment = std::move(fragment), work = std::move(work),
                      done = std::move(done)](
                         absl::StatusOr<std::vector<ZeroCopySlice>> slices) mutable {
      absl::Status status = slices.status();
      if (status.ok() && !work.packed.empty()) {
        const Clock::time_point start = Clock::now();
        status = Unpack(context.sampling, *context.packed_rows, work.records.bytes(), work.packed);
        context.counters().decode_seconds += SecondsSince(start);
      }
      work.records = Buffer();
      if (!status.ok()) return done(status);
      fragment.slices = *std::move(slices);
      std::ranges::sort(fragment.slices, {}, &ZeroCopySlice::destination);
      done(std::move(fragment));
    };
    FragmentBuilder::Start(context, fragment_plan.batch, std::move(gathers), std::move(assembled));
  };
  context->engine.memory.Take(std::move(sizes), Priority::kDemand, std::move(assemble));
}

}  // namespace chunkfeed::server
