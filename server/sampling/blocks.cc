#include "server/sampling/blocks.h"

#include <algorithm>
#include <vector>

#include "common/shape.h"

namespace chunkfeed::server {
namespace {

class Runs final : public Blocks {
 public:
  Runs(int64_t samples, int64_t size) : samples_(samples), size_(size) {}

  int64_t count() const override { return CeilDiv(samples_, size_); }
  int64_t largest_size() const override { return size_; }
  int64_t SizeOf(int64_t block) const override { return std::min(size_, samples_ - block * size_); }
  int64_t SampleAt(int64_t block, int64_t index) const override { return block * size_ + index; }

  // Only the last block can be short, so resuming among a billion takes no time.
  int64_t SizeOfFirst(const Permutation& order, int64_t n) const override {
    const int64_t last = count() - 1;
    return n * size_ - (n > 0 && order.Inverse(last) < n ? size_ - SizeOf(last) : 0);
  }

 private:
  const int64_t samples_;
  const int64_t size_;
};

class Lists final : public Blocks {
 public:
  Lists(std::span<const int64_t> indices, int64_t block_samples) : indices_(indices) {
    for (auto begin = indices.begin(); begin != indices.end();) {
      const auto end =
          std::lower_bound(begin, indices.end(), (*begin / block_samples + 1) * block_samples);
      largest_ = std::max(largest_, end - begin);
      starts_.push_back(end - indices.begin());
      begin = end;
    }
    starts_.shrink_to_fit();
  }

  int64_t count() const override { return std::ssize(starts_) - 1; }
  int64_t largest_size() const override { return largest_; }
  int64_t SizeOf(int64_t block) const override { return starts_[block + 1] - starts_[block]; }
  int64_t SampleAt(int64_t block, int64_t index) const override {
    return indices_[starts_[block] + index];
  }

 private:
  const std::span<const int64_t> indices_;
  std::vector<int64_t> starts_ = {0};
  int64_t largest_ = 1;
};

}  // namespace

int64_t Blocks::SizeOfFirst(const Permutation& order, int64_t n) const {
  int64_t size = 0;
  for (int64_t rank = 0; rank < n; ++rank) size += SizeOf(order(rank));
  return size;
}

std::unique_ptr<Blocks> RunBlocks(int64_t samples, int64_t block_samples) {
  return std::make_unique<Runs>(samples, block_samples);
}

std::unique_ptr<Blocks> ListedBlocks(std::span<const int64_t> indices, int64_t block_samples) {
  return std::make_unique<Lists>(indices, block_samples);
}

}  // namespace chunkfeed::server
