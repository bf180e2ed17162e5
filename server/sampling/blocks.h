#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "server/sampling/permutation.h"

namespace chunkfeed::server {

// An epoch's samples, divided into sets of neighbours that are read together. No
// block is empty. The shuffle sees only this, whatever shape the samples have.
class Blocks {
 public:
  virtual ~Blocks() = default;

  virtual int64_t count() const = 0;
  virtual int64_t largest_size() const = 0;
  virtual int64_t SizeOf(int64_t block) const = 0;

  // A block's samples are in rising order.
  virtual int64_t SampleAt(int64_t block, int64_t index) const = 0;

  // The total size of blocks order(0) to order(n - 1).
  virtual int64_t SizeOfFirst(const Permutation& order, int64_t n) const;
};

// All of [0, samples), in runs of `block_samples`.
std::unique_ptr<Blocks> RunBlocks(int64_t samples, int64_t block_samples);

// The sorted `indices`, by the run that each is in. They must outlive the result.
std::unique_ptr<Blocks> ListedBlocks(std::span<const int64_t> indices, int64_t block_samples);

}  // namespace chunkfeed::server
