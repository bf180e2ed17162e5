#pragma once

#include <memory>
#include <string>

#include "server/format/path_list.h"
#include "server/io/folder.h"

namespace chunkfeed::server {

// The data files below `top`, in natural order, which must be of one kind. With a `pattern`, only
// what matches that glob, or lies in a folder that does. The result is not empty. Blocks.
//
// The latest results are remembered until a folder that they came from changes, since each epoch
// asks again and a million names take seconds.
absl::StatusOr<std::shared_ptr<const PathList>> SearchFolder(const Folder& top,
                                                             const std::string& pattern,
                                                             bool for_concat);

}  // namespace chunkfeed::server
