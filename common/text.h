// Text that comes from files and clients.

#pragma once

#include <charconv>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace chunkfeed {

// Valid UTF-8 that does nothing in a terminal or log: other bytes become \xNN.
std::string Printable(std::string_view text);

// Printable, in double quotes, and shortened if it would swamp a message.
std::string Quoted(std::string_view text);

// "a, b, c", ending with "and N more" where the list is long.
std::string Listed(std::span<const std::string> items);

// Orders runs of digits by value: "img_2" before "img_10". A total order, and part of
// the sample order, since it numbers a folder's files.
bool NaturalLess(std::string_view a, std::string_view b);

// Sorts by NaturalLess, several times faster where there are many.
void SortNaturally(std::vector<std::string_view>& texts);

std::vector<std::string_view> Split(std::string_view text, char separator);

// Nothing unless the whole text is one number that T can hold.
template <typename T, typename... Base>
std::optional<T> ParseNumber(std::string_view text, Base... base) {
  T value{};
  const char* last = std::to_address(text.end());
  const auto [end, error] = std::from_chars(std::to_address(text.begin()), last, value, base...);
  if (error != std::errc() || end != last) return std::nullopt;
  return value;
}

}  // namespace chunkfeed
