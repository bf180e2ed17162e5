#pragma once

#include <memory>
#include <vector>

#include "server/pipeline/cutter.h"
#include "server/pipeline/stream_context.h"

namespace chunkfeed::server {

// Loads chunks that lie beyond the client's credit, as far as the memory allows. Without
// it a shuffle would stall at each new group, and a sequence at each large chunk.
// Errors are left for the visit that needs the chunk to meet. Not thread-safe.
class Lookahead {
 public:
  // `order` and `cutter` must outlive it.
  Lookahead(std::shared_ptr<StreamContext> context, const Order& order, const Cutter& cutter);

  // Call on a worker, with each cut in turn.
  void After(const Cut& cut);

 private:
  void LoadNextGroup(const Cut& cut);
  void LoadNextBands(const Cut& cut);
  void Load(size_t field, std::span<const int64_t> samples, LastUse last_use);

  const std::shared_ptr<StreamContext> context_;
  const Order& order_;
  const Cutter& cutter_;
  std::vector<size_t> fields_;  // those worth loading early
  int64_t band_chunks_ = 0;     // that one sample of them touches
  const std::shared_ptr<std::atomic<int64_t>> under_way_ =
      std::make_shared<std::atomic<int64_t>>(0);

  int64_t group_ = -1;
  std::vector<int64_t> block_samples_;  // of the next group
  size_t blocks_loaded_ = 0;

  int64_t bands_ahead_ = 0;
  std::vector<int64_t> next_bands_;  // for each field
};

}  // namespace chunkfeed::server
