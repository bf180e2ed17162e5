// Finding what is installed beside this code.

#pragma once

#include <filesystem>
#include <string_view>

#include "common/status.h"

namespace chunkfeed {

// Of the program or shared library that this code is linked into. Empty if it cannot be found.
std::filesystem::path OwnFolder();

// Loads lib/chunkfeed/libchunkfeed_NAME.so, from OwnFolder or the nearest of the two above it, and
// finds a function in it. kUnimplemented if it was not built. The module stays for good.
absl::StatusOr<void*> LoadModule(std::string_view name, const char* entry_point);

}  // namespace chunkfeed
