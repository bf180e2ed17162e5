// NumPy files as datasets. These block.

#pragma once

#include <string>
#include <string_view>

#include "server/format/dataset.h"

namespace chunkfeed::server {

inline constexpr const char* kNpyFormat = "npy";
inline constexpr const char* kNpyFolderFormat = "npy folder";

inline bool HasNpyName(std::string_view name) {
  return name.ends_with(".npy") || name.ends_with(".NPY");
}

absl::Status OpenNpyFile(const Folder& root, const std::string& path, Dataset& dataset);

// Opens only the first file. The others are checked against it as they are read.
absl::Status OpenNpyFolder(const Folder& folder, Dataset& dataset);

}  // namespace chunkfeed::server
