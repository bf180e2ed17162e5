#pragma once

#include <cstdint>

#include "client/cpp/connection.h"

namespace chunkfeed::client {

// A person at a terminal wants to hear at once that no daemon answers. A job wants to go on.
enum class Patience : uint8_t { kOneRound, kUntilTimeout };

// Calls `ask` with one daemon after another until the result is no loss. It fails naming them all.
// A busy daemon is waited for in any case. `server` need not be settled.
absl::Status AskAny(const Server& server, Patience patience,
                    absl::FunctionRef<absl::Status(const Connection&)> ask);

}  // namespace chunkfeed::client
