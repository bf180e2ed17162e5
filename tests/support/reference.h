// The naive reader that streams are compared with. It shares no code with the daemon:
// it indexes the values that NumPy dumped, and deals samples out one at a time.

#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/steps.h"

namespace chunkfeed::test {

struct TrueField {
  std::string dtype;
  std::vector<int64_t> shape;
  std::string bytes;

  // Those samples, end to end.
  std::string Samples(const std::vector<int64_t>& samples) const;
};

using TrueDataset = std::map<std::string, TrueField>;

std::vector<std::string> DatasetsUnder(const std::string& prefix);
TrueDataset Truth(const std::string& dataset);

// One rank's batches, as positions in the epoch. A repeat is -1.
std::vector<std::vector<int64_t>> DealNaively(const Batching& batching, int64_t length,
                                              int64_t start);

}  // namespace chunkfeed::test
