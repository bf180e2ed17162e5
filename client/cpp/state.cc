#include "client/cpp/state.h"

#include <nlohmann/json.hpp>
#include <vector>

#include "chunkfeed/v1/feed.pb.h"
#include "common/text.h"

namespace chunkfeed::client {
namespace {

constexpr int kFormat = 1;

}  // namespace

Fingerprint FingerprintOf(const v1::Schema& schema) {
  Fingerprint fingerprint;
  for (const auto& part : schema.order()) fingerprint[part.first] = part.second;
  return fingerprint;
}

std::string Differences(const Fingerprint& before, const Fingerprint& now) {
  const auto show = [](const Fingerprint& parts, const std::string& name) {
    return parts.contains(name) ? Printable(parts.at(name)) : "not set";
  };
  Fingerprint all = before;
  all.insert(now.begin(), now.end());
  std::vector<std::string> differences;
  for (const auto& [name, ignored] : all) {
    if (show(before, name) == show(now, name)) continue;
    differences.push_back(
        fmt::format("{} was {} and is {}", Printable(name), show(before, name), show(now, name)));
  }
  return Listed(differences);
}

std::string State::ToJson() const {
  return nlohmann::json{
      {"format", kFormat}, {"epoch", place.epoch}, {"position", place.position}, {"order", order}}
      .dump();
}

absl::StatusOr<State> State::FromJson(const std::string& text) {
  try {
    const nlohmann::json json = nlohmann::json::parse(text);
    if (json.at("format") != kFormat) {
      return BadArgument("the state has format {}, and this version reads {}",
                         json.at("format").dump(), kFormat);
    }
    for (const char* key : {"epoch", "position"}) {
      if (!json.at(key).is_number_unsigned())
        return BadArgument("the state's {} is not a count", key);
    }
    return State{{json.at("epoch"), json.at("position")}, json.at("order")};
  } catch (const nlohmann::json::exception& error) {
    return BadArgument("this is not a loader's state: {}", Printable(error.what()));
  }
}

}  // namespace chunkfeed::client
