#include "server/pipeline/lookahead.h"

#include <algorithm>

#include "server/pipeline/assembly.h"
#include "server/pipeline/spread.h"

namespace chunkfeed::server {
namespace {

// Their records lie outside the budget. This many still keep a disk's queue full.
constexpr int64_t kMostVisitsUnderWay = 4096;

}  // namespace

Lookahead::Lookahead(std::shared_ptr<StreamContext> context, const Order& order,
                     const Cutter& cutter)
    : context_(std::move(context)), order_(order), cutter_(cutter) {
  const std::vector<Field>& fields = context_->sampling.dataset.fields;
  int64_t band_bytes = 0;
  for (size_t i = 0; i < fields.size(); ++i) {
    if (!SamplesShareChunks(fields[i])) continue;
    const int64_t bytes = fields[i].chunk_rows() * fields[i].row_bytes();
    // In sequence, the credited pieces already reach over small chunks.
    if (order.sequential() && (fields[i].plain() || bytes <= 2 * kTaskBytes)) continue;
    fields_.push_back(i);
    band_bytes += bytes;
    band_chunks_ += fields[i].band_chunks();
  }
  if (fields_.empty()) return;
  const Engine& engine = context_->engine;
  bands_ahead_ =
      std::min(engine.chunk_room() / 4 / band_bytes, static_cast<int64_t>(engine.options.threads));
  next_bands_.resize(fields.size());
  if (WorkingBytes(context_->sampling) > engine.chunk_room() / 2 ||
      band_chunks_ > kMostVisitsUnderWay)
    fields_.clear();
}

void Lookahead::After(const Cut& cut) {
  if (fields_.empty()) return;
  order_.sequential() ? LoadNextBands(cut) : LoadNextGroup(cut);
}

// Keeps pace with the current group, and finishes when three quarters of it have gone.
void Lookahead::LoadNextGroup(const Cut& cut) {
  if (cut.group.number > group_) {
    group_ = cut.group.number;
    block_samples_ = order_.BlockSamples(group_ + 1);
    blocks_loaded_ = 0;
  }
  const int64_t size = cut.group.end - cut.group.begin;
  const double share = static_cast<double>(cut.last_position + 1 - cut.group.begin) /
                       (0.75 * static_cast<double>(size));
  const size_t room = std::max<int64_t>(kMostVisitsUnderWay - *under_way_, 0) / band_chunks_;
  const size_t due = std::min(
      blocks_loaded_ + room,
      static_cast<size_t>(std::min(share, 1.0) * static_cast<double>(block_samples_.size())));
  if (due <= blocks_loaded_) return;
  const auto samples = std::span(block_samples_).first(due).subspan(blocks_loaded_);
  blocks_loaded_ = due;
  // Well into the next group, by when its own visits have renewed the claim.
  const int64_t last_use = cut.group.end + size / 2;
  for (const size_t field : fields_) Load(field, samples, [=](int64_t) { return last_use; });
}

void Lookahead::LoadNextBands(const Cut& cut) {
  for (const size_t field : fields_) {
    const int64_t rows = context_->field(field).chunk_shape[0];
    const int64_t current = cut.last_position / rows;
    int64_t& band = next_bands_[field];
    for (band = std::max(band, current + 1); band <= current + bands_ahead_; ++band) {
      const int64_t sample = band * rows;
      if (sample >= order_.length() || *under_way_ >= kMostVisitsUnderWay) break;
      Load(field, {&sample, 1}, [](int64_t sample_end) { return sample_end - 1; });
    }
  }
}

void Lookahead::Load(size_t field, std::span<const int64_t> samples, LastUse last_use) {
  std::vector<Part> parts;
  parts.push_back(
      PlanPart(context_->field(field), cutter_.WholeSlab(field), samples, nullptr, last_use));
  const int64_t visits = std::ssize(parts[0].visits);
  *under_way_ += visits;
  auto done = [under_way = under_way_, visits](const auto& /*result*/) { *under_way -= visits; };
  context_->engine.workers.Post([context = context_, parts = std::move(parts), done]() mutable {
    Assembly::Start(context, std::move(parts), done);
  });
}

}  // namespace chunkfeed::server
