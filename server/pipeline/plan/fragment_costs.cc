#include "server/pipeline/plan/fragment_costs.h"

#include <algorithm>

#include "server/runtime/split_work.h"

namespace chunkfeed::server {
namespace {

// Roughly what the records take of a sample, a chunk that it touches, a read, a member's plan, and
// a member's run of a sample's rows.
constexpr int64_t kSampleCost = 15;
constexpr double kChunkCost = 512;
constexpr double kExtentCost = 48;
constexpr int64_t kMemberCost = kKiB;
constexpr int64_t kRunCost = 48;

// Planning a member takes about as long as copying this much of it.
constexpr int64_t kLeastMemberBytes = 2 * kKiB;

}  // namespace

FragmentCosts::FragmentCosts(const Sampling& sampling, int64_t all_fragments)
    : sampling_(sampling),
      all_fragments_(all_fragments),
      most_(std::min(all_fragments / 6, 64 * kMiB)),
      sample_(kSampleCost + sampling.trailer_bytes()) {
  for (size_t i = 0; i < sampling.outputs.size(); ++i) {
    if (sampling.outputs[i].is_trailer()) continue;
    sample_ = std::min(sample_ + OfTile(i, sampling.outputs[i].sample_shape), kMaxBytes);
    members_ += std::ssize(sampling.outputs[i].members);
    sample_bytes_ = std::min(sample_bytes_ + sampling.outputs[i].sample_bytes(), kMaxBytes);
  }
  for (const Usage& usage :
       std::span(sampling.usages).first(splits_samples() ? 0 : sampling.delivered_fields)) {
    if (!usage.shared) continue;
    const int64_t chunks = usage.sample_chunks - (HasOwnChunks(usage) ? 0 : 1);
    shared_chunks_cost_ +=
        static_cast<int64_t>(std::clamp(Real(chunks) * kChunkCost, 0.0, Real(most_)));
    working_chunks_cost_ += static_cast<int64_t>(
        std::min(Real(usage.working_chunks) * kChunkCost, Real(all_fragments)));
  }
}

// Short rows of a shared chunk need next to no records of their own.
bool FragmentCosts::HasOwnChunks(const Usage& usage) const {
  return sampling_.grid().dimensions.size() > 1 ||
         2 * Real(usage.all_chunks) > Real(usage.sample_chunks) * Real(sampling_.rule.samples());
}

// A row in a chunk that has its records already takes an eighth of those.
int64_t FragmentCosts::OfFurtherRow(bool in_place) const {
  const int64_t records = std::max(sample_ - sample_bytes_ - shared_chunks_cost_, kSampleCost);
  return records + OfRuns() + shared_chunks_cost_ / 8 + (in_place ? 0 : sample_bytes_);
}

int64_t FragmentCosts::OfRuns() const { return members_ * kRunCost; }

int64_t FragmentCosts::MostRows(bool in_place) const {
  return std::clamp<int64_t>((all_fragments_ / 4 - working_chunks_cost_) / OfFurtherRow(in_place),
                             0, 1 << 18);
}

int64_t FragmentCosts::OfManyRows(int64_t rows, bool in_place) const {
  return working_chunks_cost_ + rows * OfFurtherRow(in_place);
}

int64_t FragmentCosts::usual() const {
  return std::min(std::max(kTaskBytes, members_ * kLeastMemberBytes), most_ - fixed());
}

// The slack in the other costs covers a few members.
int64_t FragmentCosts::fixed() const {
  return std::clamp<int64_t>((members_ - 64) * kMemberCost, 0, most_ / 2);
}

int64_t FragmentCosts::OfTile(size_t output, ShapeView extent) const {
  const Output& whole = sampling_.outputs[output];
  if (Product(extent) == 0) return 0;
  const double share = Real(Product(extent)) / Real(Product(whole.sample_shape));
  const int64_t tile_bytes = Product(extent) * whole.type.bytes;
  double cost = Real(whole.sent_stored ? StoredChunkRoom(tile_bytes) : tile_bytes);
  for (const Member& member : whole.members) {
    const Field& field = sampling_.dataset.fields[member.field];
    const Usage& usage = sampling_.usages[member.field];
    const double bytes = Real(Product(member.count)) * Real(field.type.bytes);
    // Of what all the field's members take.
    const double own_share =
        share * Real(Product(member.count)) /
        Real(std::max<int64_t>(sampling_.grid().selections[member.field].elements(), 1));
    cost += own_share * kChunkCost *
            Real(std::max<int64_t>(usage.sample_chunks - (HasOwnChunks(usage) ? 0 : 1), 0));
    if (field.plain() && usage.run_bytes > 0)
      cost += share * kExtentCost * std::max(bytes / Real(usage.run_bytes) - 1, 0.0);
  }
  return static_cast<int64_t>(std::min(cost, Real(kMaxBytes / kKiB)));
}

Shape FragmentCosts::TileShape(size_t output) const {
  const Shape chunk = ChunkExtent(output);
  Shape extent = sampling_.outputs[output].sample_shape;
  for (size_t axis = 0; axis < extent.size(); ++axis) {
    const int64_t tile = chunk[axis];
    const int64_t least = sampling_.outputs[output].sent_stored ? tile : 1;
    while (extent[axis] > least && OfTile(output, extent) > most_) {
      extent[axis] =
          extent[axis] > tile ? CeilDiv(extent[axis], tile) / 2 * tile : CeilDiv(extent[axis], 2);
    }
  }
  for (int64_t& length : extent) length = std::max<int64_t>(length, 1);
  return extent;
}

int64_t FragmentCosts::SplitChunkBytes() const {
  double most = 0;
  for (size_t i = 0; splits_samples() && i < sampling_.outputs.size(); ++i) {
    const Output& output = sampling_.outputs[i];
    if (output.members.empty()) continue;
    const Field& field = sampling_.dataset.fields[output.members[0].field];
    const Shape tile = TileShape(i);
    const Shape chunk = ChunkExtent(i);
    // All along the axes after the first on which a tile is shorter than a chunk.
    double chunks = 0;
    for (size_t axis = 0; axis < tile.size(); ++axis) {
      chunks *= Real(CeilDiv(output.sample_shape[axis], chunk[axis]));
      if (chunks == 0 && tile[axis] < std::min(chunk[axis], output.sample_shape[axis])) chunks = 1;
    }
    if (!field.plain()) most = std::max(most, chunks * Real(field.chunk_bytes()));
  }
  return static_cast<int64_t>(std::min(most, Real(kMaxBytes)));
}

Shape FragmentCosts::ChunkExtent(size_t output) const {
  const Output& whole = sampling_.outputs[output];
  Shape extent(whole.sample_shape.size(), 1);
  if (whole.members.empty()) return extent;
  const Member& member = whole.members[0];
  for (size_t axis = 0; axis < member.axes.size(); ++axis) {
    if (member.axes[axis] >= 0)
      extent[member.axes[axis]] = sampling_.dataset.fields[member.field].chunk_shape[axis];
  }
  return extent;
}

}  // namespace chunkfeed::server
