#include "client/cpp/addresses.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <future>
#include <optional>
#include <set>
#include <thread>

#include "client/cpp/interrupt.h"
#include "common/mutex.h"
#include "common/text.h"

namespace chunkfeed::client {
namespace {

// The "host:port" of an entry whose host is a name.
std::optional<std::string> NameIn(std::string_view entry) {
  if (entry.starts_with("dns:///")) entry.remove_prefix(7);
  const std::vector<std::string_view> parts = Split(entry, ':');
  in_addr number = {};
  if (parts.size() != 2 || !ParseNumber<uint16_t>(parts[1]) || parts[0] == "unix" ||
      parts[0] == "unix-abstract" || parts[0] == "localhost" ||
      inet_pton(AF_INET, std::string(parts[0]).c_str(), &number) == 1)
    return std::nullopt;
  return std::string(entry);
}

// Those of the family that has most, since a host with one in each is still one daemon.
std::set<std::string> LookUp(const std::string& name) {
  const size_t colon = name.find(':');
  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(name.substr(0, colon).c_str(), nullptr, &hints, &found) != 0) return {};
  std::set<std::string> v4;
  std::set<std::string> v6;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    std::array<char, NI_MAXHOST> host = {};
    if (getnameinfo(each->ai_addr, each->ai_addrlen, host.data(), host.size(), nullptr, 0,
                    NI_NUMERICHOST) != 0)
      continue;
    each->ai_family == AF_INET ? v4.insert(host.data() + name.substr(colon))
                               : v6.insert(fmt::format("[{}]{}", host.data(), name.substr(colon)));
  }
  freeaddrinfo(found);
  return v4.size() >= v6.size() ? v4 : v6;
}

// A lookup cannot be cancelled, so it runs on a thread that can be left behind.
absl::StatusOr<std::set<std::string>> LookUpWithin(const std::string& name, double seconds) {
  std::packaged_task task(LookUp);
  std::future<std::set<std::string>> result = task.get_future();
  std::thread(std::move(task), name).detach();
  for (const Clock::time_point start = Clock::now();
       result.wait_for(kInterruptTick) != std::future_status::ready;) {
    CF_RETURN_IF_ERROR(InterruptScope::Check());
    if (SecondsSince(start) > seconds) return std::set<std::string>();
  }
  return result.get();
}

}  // namespace

std::string Address::Daemon() const {
  if (target.empty()) return "the private daemon";
  return name.empty() ? "the daemon at " + target
                      : fmt::format("the daemon at {} ({})", target, name);
}

bool HasNames(const std::string& list) {
  return std::ranges::any_of(Split(list, ','),
                             [](auto entry) { return NameIn(entry).has_value(); });
}

absl::StatusOr<Resolution> ResolveAddresses(const std::string& list, double timeout_seconds) {
  if (list.empty()) return Resolution{{Address()}};
  Resolution resolution;
  const auto add = [&all = resolution.addresses](Address address) {
    if (std::ranges::count(all, address.target, &Address::target) == 0)
      all.push_back(std::move(address));
  };
  for (const std::string_view entry : Split(list, ',')) {
    const std::optional<std::string> name = NameIn(entry);
    CF_ASSIGN_OR_RETURN(const std::set<std::string> targets,
                        name ? LookUpWithin(*name, timeout_seconds / 4) : std::set<std::string>());
    if (name && targets.empty()) resolution.complete = false;
    if (targets.size() < 2) {
      add({std::string(entry)});
      continue;
    }
    for (const std::string& target : targets) add({target, name.value()});
  }
  return resolution;
}

}  // namespace chunkfeed::client
