#pragma once

#include <string>

#include "server/format/field.h"

namespace chunkfeed::server {

// All of a small field of one dimension, in native byte order. It blocks, and takes memory
// outside the budget.
absl::StatusOr<std::string> ReadVector(Field field);

}  // namespace chunkfeed::server
