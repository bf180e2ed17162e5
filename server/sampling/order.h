// An epoch's sequence of sample numbers: a pure function, which docs/order.md
// defines and saved states rely on for good.

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "server/sampling/blocks.h"
#include "server/sampling/permutation.h"

namespace chunkfeed::server {

inline constexpr int kOrderVersion = 1;

struct OrderRule {
  int64_t samples = 0;
  bool shuffle = false;
  uint64_t seed = 0;
  // 0 for a uniform shuffle.
  int64_t block_samples = 0;
  // How many blocks the shuffle buffer holds; at least 1.
  int64_t buffer_blocks = 1;
};

int64_t CountGroups(const OrderRule& rule, int64_t blocks);

// Not thread-safe: it keeps the table of the group that was last asked about.
class Order {
 public:
  // Positions whose samples are mixed with each other. Unless the shuffle is by
  // blocks, the whole epoch is one.
  struct Group {
    int64_t number = -1;
    int64_t begin = 0;
    int64_t end = 0;
  };

  // Each of `indices` is less than rule.samples.
  Order(const OrderRule& rule, uint64_t epoch, std::optional<std::vector<int64_t>> indices);

  int64_t length() const { return indices_ ? std::ssize(*indices_) : rule_.samples; }

  // Whether position p is simply sample p.
  bool sequential() const { return !rule_.shuffle && !indices_; }

  // Positions are less than length().
  Group GroupAt(int64_t position);
  void Fill(int64_t position, std::span<int64_t> samples);

  // One sample from each block of a group. Empty if there is no such group.
  std::vector<int64_t> BlockSamples(int64_t group) const;

  // The last position in `group` that may hold a sample below `sample_end`.
  // Unlike the others, any thread may call it.
  int64_t LastUse(const Group& group, int64_t sample_end) const;

 private:
  int64_t FirstRank(int64_t group) const;
  void LoadGroup(int64_t number);
  void FillFromGroup(int64_t position, std::span<int64_t> samples) const;

  const OrderRule rule_;
  const uint64_t key_;
  std::optional<std::vector<int64_t>> indices_;
  bool rising_ = false;  // unshuffled indices that never fall

  std::unique_ptr<Blocks> blocks_;  // null unless the shuffle is by blocks
  Permutation block_order_{0, 0};
  int64_t groups_ = 1;

  Group group_;
  std::vector<int64_t> group_blocks_;
  std::vector<int64_t> block_starts_;  // within the group, and then its size
};

}  // namespace chunkfeed::server
