#pragma once

#include "server/format/field.h"
#include "server/format/zarr_metadata.h"

namespace chunkfeed::server {

// The array's field, all but its name, folder and identity. Does no I/O.
absl::StatusOr<Field> ZarrField(const ZarrMetadata& metadata);

}  // namespace chunkfeed::server
