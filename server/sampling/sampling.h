// What a dataset's samples are under a loader's options, and the rule that orders them.

#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/size.h"
#include "server/format/dataset.h"
#include "server/sampling/order.h"

namespace chunkfeed::server {

// An uncompressed run this long is worth a read of its own. Part of the order.
inline constexpr int64_t kOwnReadBytes = 4 * kKiB;

struct SamplingOptions {
  std::vector<std::string> fields;  // empty for the default
  bool shuffle = false;
  uint64_t seed = 0;
  int64_t shuffle_buffer_bytes = kGiB;
  bool as_stored = false;  // times keep their unit, and a 0-d field is one sample
};

struct Sampling {
  // An array of each batch.
  struct Output {
    std::string name;
    ElementType type;
    Shape sample_shape;

    int64_t sample_bytes() const { return Product(sample_shape) * type.bytes; }
  };

  // Only the fields to deliver. All have the same first extent, the number of samples.
  Dataset dataset;
  // One for each field, then "_indices" and "_valid".
  std::vector<Output> outputs;
  OrderRule rule;
  // How many the order mixes at one time. Their chunks have to stay decoded.
  int64_t mixed_samples = 1;
  // All that `rule` depends on, by name, so that a state from another order can be refused.
  std::map<std::string, std::string> fingerprint;
  std::vector<std::string> warnings;
};

// Does no I/O.
absl::StatusOr<Sampling> MakeSampling(const Dataset& dataset, const SamplingOptions& options);

// Whether reading one sample of the field means decoding others too.
bool SamplesShareChunks(const Field& field);

}  // namespace chunkfeed::server
