#pragma once

#include <span>

#include "server/format/field.h"
#include "server/sampling/options.h"

namespace chunkfeed::server {

// Gives the fields their `null_fill`. A stack's name stands for its fields that are not named.
absl::Status FillNulls(const SamplingOptions& options, std::span<Field> fields);

}  // namespace chunkfeed::server
