#include "client/cpp/ask_any.h"

#include <thread>

#include "client/cpp/backoff.h"
#include "client/cpp/interrupt.h"
#include "client/cpp/server_settings.h"

namespace chunkfeed::client {

absl::Status AskAny(const Server& server, Patience patience,
                    absl::FunctionRef<absl::Status(const Connection&)> ask) {
  CF_ASSIGN_OR_RETURN(const Server settled, Settle(server));
  const double timeout = settled.timeout_seconds;
  const Clock::time_point start = Clock::now();
  for (int tries = 0;; ++tries) {
    CF_ASSIGN_OR_RETURN(const Resolution found, ResolveAddresses(settled.address, timeout));
    std::string problems;
    for (const Address& address : found.addresses) {
      const absl::StatusOr<std::unique_ptr<Connection>> connection =
          Connection::Open(settled, address);
      absl::Status status = connection.ok() ? ask(**connection) : connection.status();
      if (!IsLoss(status)) return status;
      problems += (problems.empty() ? "" : "; ") + MessageOf(status);
    }
    const bool waits = (patience == Patience::kUntilTimeout && !settled.address.empty()) ||
                       problems.find(kBusy) != std::string::npos;
    const double pause = BackoffSeconds(tries, timeout);
    if (!waits || SecondsSince(start) + pause > timeout) return Unavailable("{}", problems);
    for (const Clock::time_point paused = Clock::now(); SecondsSince(paused) < pause;) {
      CF_RETURN_IF_ERROR(InterruptScope::Check());
      std::this_thread::sleep_for(kInterruptTick);
    }
  }
}

}  // namespace chunkfeed::client
