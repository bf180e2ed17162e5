// Checks of an address to listen on, which is a gRPC target.

#pragma once

#include <string_view>

namespace chunkfeed::server {

// Whether only this machine can reach it. Of host names, only "localhost" counts.
bool IsLocalAddress(std::string_view address);

// Whether it names a Unix socket that a program listens on. gRPC would replace it.
bool IsLiveSocket(std::string_view address);

}  // namespace chunkfeed::server
