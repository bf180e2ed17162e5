#pragma once

#include "common/bytes.h"
#include "common/element_type.h"

namespace chunkfeed::server {

// Turns times of `type`, which has a unit, into nanoseconds in place. Finer units round
// down as in NumPy, and NaT stays NaT. A time that does not fit is an error.
absl::Status ToNanoseconds(const ElementType& type, MutableBytes values);

}  // namespace chunkfeed::server
