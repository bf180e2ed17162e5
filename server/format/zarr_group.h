// Zarr arrays and hierarchies as datasets. These block.

#pragma once

#include <span>
#include <string>

#include "server/format/dataset.h"

namespace chunkfeed::server {

// 2 or 3 for an array or a group, and 0 for any other folder.
absl::StatusOr<int> ZarrVersion(const Folder& folder, const std::string& path);

// By its name alone.
bool IsZarrMetadata(const std::string& path);

// Reads each array's own metadata: a consolidated copy may lag behind it.
absl::Status OpenZarr(const Folder& folder, std::span<const std::string> wanted, Dataset& dataset);

}  // namespace chunkfeed::server
