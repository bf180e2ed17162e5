// The arrays of a batch: which fields fill each, where, and through what conversion.

#pragma once

#include <span>
#include <string>
#include <vector>

#include "server/kernels/conversion.h"
#include "server/sampling/shaping/grid.h"

namespace chunkfeed::server {

// For `normalize`: the means and then the deviations, in each type that a member takes them in.
struct MomentTable {
  std::vector<float> floats;
  std::vector<double> doubles;
  Shape strides;  // in elements; empty if nothing is normalised
};

// One field's part of an output.
struct Member {
  size_t field;
  Conversion conversion;
  std::vector<int> axes;  // for each stored axis, the output's, or -1
  Shape origin;           // in the output's sample; not 0 only on a channel axis
  // For each stored axis, the range of the selection's positions that it takes.
  Shape begin;
  Shape count;
  std::vector<int> repeats;  // the output's axes that the field lacks, and is repeated along
  // From `statistics`, with a stride for each stored axis; else null.
  std::shared_ptr<const MomentTable> moments;
};

struct Output {
  enum class Role : uint8_t {
    kData,
    kShape,  // "_shape/NAME"
    // The rest are trailers.
    kLabel,    // "label"
    kOrigin,   // "_origin/DIM"
    kFile,     // "_file"
    kSource,   // "_source"
    kFlipped,  // "_flipped/DIM"
    kIndices,  // "_indices"
    kValid,    // "_valid"
  };

  std::string name;
  ElementType type;
  Shape sample_shape;
  std::vector<Member> members;
  std::vector<std::string> dimensions;  // a name or "" for each of a sample's axes
  std::vector<std::string> channels;    // their names, for one of `outputs`
  MomentTable moments;                  // with a stride for each of a sample's axes

  Role role = Role::kData;  // only data has members
  // The output whose true shapes it gives, the grid's dimension, or the place in `flip`.
  size_t subject = 0;
  bool sent_stored = false;  // the stream's client decodes its chunks

  // Whether it has one value for each sample, which goes with the sample's last bytes.
  bool is_trailer() const { return role > Role::kShape; }
  int64_t sample_bytes() const { return Product(sample_shape) * type.bytes; }
};

inline bool MayBeRagged(const Field& field) { return field.file_a_row || field.ragged_rows; }

// Makes times nanoseconds, and applies `mask_and_scale`.
absl::StatusOr<Conversion> FirstSteps(const Field& field, const SamplingOptions& options);

// One for each of the first `plain_fields` fields, then each stack, each of `outputs`, and any
// "_shape/NAME".
absl::StatusOr<std::vector<Output>> MakeOutputs(std::span<const Field> fields, size_t plain_fields,
                                                std::span<const Part> parts,
                                                const SamplingOptions& options);

}  // namespace chunkfeed::server
