

#pragma once

#include <string_view>

namespace chunkfeed::server {

// Whether only this machine can reach a gRPC target. Of host names, only "localhost" counts.
bool IsLocalAddress(std::string_view address);

}  // namespace chunkfeed::server
