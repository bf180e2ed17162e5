#pragma once

#include <string>

#include "server/format/field.h"
#include "server/format/zarr_metadata.h"

namespace chunkfeed::server {

// The field for the array at `path`, all but its name, folder and identity. Does no I/O.
absl::StatusOr<Field> ZarrField(const std::string& path, const ZarrMetadata& metadata);

}  // namespace chunkfeed::server
