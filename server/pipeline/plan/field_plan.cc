#include "server/pipeline/plan/field_plan.h"

#include <algorithm>
#include <utility>

#include "common/hash.h"
#include "server/pipeline/plan/subsets.h"
#include "server/runtime/memory_pool.h"

namespace chunkfeed::server {
namespace {

// A smaller compressed chunk has too few blocks to be worth a second read.
constexpr int64_t kLeastDivisibleBytes = 512 * kKiB;

void PlanSelection(const SampledField& source, FieldPlan& plan) {
  const Field& field = source.field;
  if (!source.parts.empty()) return;  // each may select other positions
  // Nothing is gained within a short row, and packed rows take all of one.
  const bool short_rows = source.selection.AxisOf(0) == 0 &&
                          CStrides(field.shape, field.type.bytes)[0] < kReadCostBytes;
  if (!plan.partial_reads || short_rows || source.selection.elements() == 0) return;
  // The usual chunk is one of a regular grid.
  Field regular = field;
  regular.rectilinear = nullptr;
  int64_t chunk = 0;
  uint64_t hash = 1;
  for (size_t axis = 0; axis < field.shape.size(); ++axis) {
    const FieldSelection::Axis& axis_selection = source.selection.axes[axis];
    chunk =
        chunk * CeilDiv(field.shape[axis], field.chunk_shape[axis]) +
        (axis_selection.dimension < 0 ? axis_selection.positions.least() / field.chunk_shape[axis]
                                      : 0);
    hash = ExtendWithText(hash,
                          axis_selection.dimension < 0 ? axis_selection.positions.Describe() : "");
  }
  const ChunkLocation usual = {
      .strides = (field.c_order ? CStrides : FortranStrides)(field.chunk_shape, field.type.bytes)};
  const int64_t bytes =
      SubsetOfSelection({regular, source.selection, source.dimensions}, chunk, usual).bytes();
  if (4 * bytes > 3 * plan.held_bytes) return;
  plan.selection_hash = hash;
  plan.held_bytes = bytes;
}

// Whether reading each sample's own ranges of uncompressed data beats keeping its chunks.
bool PrefersRangeReads(const SampledField& source, const Usage& usage, const FieldPlan& plan,
                       const Demand& demand) {
  const bool in_file_order =
      demand.sequential && source.dimensions.size() == 1 && source.selection.AxisOf(0) == 0;
  const double runs =
      Real(source.selection.elements()) * Real(source.field.type.bytes) / Real(usage.run_bytes);
  const bool sparse =
      Real(demand.samples) * runs * kReadCostBytes < Real(usage.all_chunks) * Real(plan.held_bytes);
  return in_file_order || sparse || MemoryPool::Charge(plan.held_bytes) > demand.memory_bytes / 4;
}

}  // namespace

std::vector<FieldPlan> PlanFields(const Sampling& sampling, const Demand& demand) {
  std::vector<int> uses(sampling.dataset.fields.size());
  std::vector<bool> converted(uses.size());
  std::vector<bool> sent_stored(uses.size());
  for (const Output& output : sampling.outputs) {
    for (const Member& member : output.members) {
      if (output.sent_stored) {
        sent_stored[member.field] = true;
        continue;
      }
      uses[member.field] += member.repeats.empty() ? 1 : 2;
      converted[member.field] = converted[member.field] || member.conversion.changes_bytes();
    }
  }
  std::vector<FieldPlan> plans;
  double resident_room = Real(demand.memory_bytes) / 8;
  for (size_t i = 0; i < uses.size(); ++i) {
    const SampledField source = SampledFieldOf(sampling, i);
    const Field& field = source.field;
    const Usage& usage = sampling.usages[i];
    FieldPlan& plan = plans.emplace_back();
    plan.held_bytes = field.chunk_bytes();
    if (sent_stored[i] && uses[i] == 0) continue;
    plan.overlapping = usage.overlapping || uses[i] > 1;
    plan.partial_reads = field.codecs.empty() || (field.codecs.divisible_codec() != nullptr &&
                                                  field.chunk_bytes() >= kLeastDivisibleBytes);
    // Its chunks are smaller than planned, by unknown amounts.
    const bool ragged = sampling.IsRagged(i);
    if (!ragged) PlanSelection(source, plan);
    plan.cached = field.plain() ? usage.shared && !PrefersRangeReads(source, usage, plan, demand)
                                : usage.shared || plan.overlapping || demand.splits_samples;
    plan.zero_copy = !ragged && field.c_order && !converted[i] &&
                     field.chunk_bytes() >= 256 * kKiB && usage.sample_chunks == 1 &&
                     field.chunk_bytes() == source.selection.elements() * field.type.bytes;
    const double all_bytes = Real(usage.all_chunks) * Real(MemoryPool::Charge(plan.held_bytes));
    plan.resident = plan.cached && usage.blocks_share_chunks && all_bytes <= resident_room;
    if (plan.resident) resident_room -= all_bytes;
  }
  // Chunks that cannot stay would be read whole for each use.
  if (WorkingBytes(sampling, plans) > ChunkRoom(demand.memory_bytes)) {
    for (size_t i = 0; i < plans.size(); ++i) {
      if (sampling.dataset.fields[i].plain() && !plans[i].resident)
        plans[i].lacks_room = std::exchange(plans[i].cached, false);
    }
  }
  return plans;
}

int64_t WorkingBytes(const Sampling& sampling, std::span<const FieldPlan> plans) {
  double bytes = 0;
  for (size_t i = 0; i < sampling.usages.size(); ++i) {
    if (!(plans[i].cached || plans[i].lacks_room) || !sampling.usages[i].shared) continue;
    bytes +=
        Real(sampling.usages[i].working_chunks) * Real(MemoryPool::Charge(plans[i].held_bytes));
  }
  return static_cast<int64_t>(std::min<double>(bytes, kMaxBytes));
}

}  // namespace chunkfeed::server
