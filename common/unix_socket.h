// Unix stream sockets, under gRPC's spelling of their addresses.

#pragma once

#include <string>
#include <string_view>

#include "common/descriptor.h"
#include "common/status.h"

namespace chunkfeed {

// "unix:PATH", "unix://ABSOLUTE_PATH" or "unix-abstract:NAME".
bool IsUnixAddress(std::string_view address);

// The socket's file. Empty if it is abstract.
std::string UnixPath(std::string_view address);

// Neither these nor their sockets block.
absl::StatusOr<Descriptor> ConnectUnix(std::string_view address);
absl::StatusOr<Descriptor> ListenUnix(std::string_view address);

}  // namespace chunkfeed
