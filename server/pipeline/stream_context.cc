#include "server/pipeline/stream_context.h"

#include "common/hash.h"
#include "server/pipeline/visit.h"

namespace chunkfeed::server {
namespace {

constexpr int64_t kMaxTrackedChunks = int64_t{1} << 24;

}  // namespace

StreamContext::StreamContext(Engine& shared_engine, Sampling stream_sampling, int64_t rank,
                             uint64_t epoch, bool has_indices)
    : engine(shared_engine),
      sampling(std::move(stream_sampling)),
      sequential(!has_indices && !sampling.rule.shuffle),
      keeps_plain(epoch >= engine.options.first_epoch_to_keep_plain),
      // One job's ranks want different samples; the same rank of another job may not.
      interest_(ExtendWithText(rank, sampling.dataset.name)) {
  int64_t chunks = 0;
  double bytes = 0;
  for (const Field& each : sampling.dataset.fields) {
    first_chunks_.push_back(chunks);
    const int64_t count = Product(GridOf(each.shape, each.chunk_shape));
    chunks += count;
    if (each.codecs.empty() && !LendsChunks(each)) continue;
    bytes +=
        static_cast<double>(count) * static_cast<double>(MemoryPool::Charge(each.chunk_bytes()));
  }
  fits_cache_ = bytes <= static_cast<double>(engine.options.cache_bytes);
  sampled_one_in_ = chunks / kMaxTrackedChunks + 1;
  needed_ = std::vector<std::atomic<uint64_t>>(chunks / sampled_one_in_ / 64 + 1);
  engine.AddStream(interest_);
  engine.cache.Open(claimant);
}

StreamContext::~StreamContext() {
  Cancel();
  engine.RemoveStream(interest_);
}

void StreamContext::Cancel() {
  cancelled_ = true;
  engine.cache.Close(claimant);
}

void StreamContext::NoteNeeded(size_t field_index, int64_t chunk) {
  const int64_t number = first_chunks_[field_index] + chunk;
  if (number % sampled_one_in_ != 0) return;
  const int64_t slot = number / sampled_one_in_;
  const uint64_t bit = uint64_t{1} << slot % 64;
  if ((needed_[slot / 64].fetch_or(bit) & bit) == 0) chunks_needed += sampled_one_in_;
}

}  // namespace chunkfeed::server
