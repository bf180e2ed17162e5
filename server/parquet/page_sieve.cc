#include "server/parquet/page_sieve.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "server/parquet/dictionary_runs.h"

namespace chunkfeed::server {
namespace {

using parquet::Encoding;
using parquet::PageType;

Bytes BytesOf(const parquet::Page& page) {
  return std::as_bytes(std::span(page.data(), page.size()));
}

// What follows the page's levels, unless they have a null.
std::optional<Bytes> ValuesOf(const parquet::DataPage& page, bool optional) {
  Bytes rest = BytesOf(page);
  int64_t level_bytes = 0;
  if (page.type() == PageType::DATA_PAGE_V2) {
    const auto& v2 = static_cast<const parquet::DataPageV2&>(page);
    if (v2.num_nulls() != 0 || v2.repetition_levels_byte_length() != 0) return std::nullopt;
    level_bytes = v2.definition_levels_byte_length();
  } else if (optional) {
    const auto& v1 = static_cast<const parquet::DataPageV1&>(page);
    if (v1.definition_level_encoding() != Encoding::RLE || rest.size() < 4) return std::nullopt;
    level_bytes = Load<int32_t>(rest.data());
    rest = rest.subspan(4);
  }
  if (level_bytes < 0 || level_bytes > std::ssize(rest) ||
      (optional ? !AreAllPresent(rest.first(level_bytes), page.num_values()) : level_bytes != 0))
    return std::nullopt;
  return rest.subspan(level_bytes);
}

bool IsServedAsStored(const ParquetEncoding& encoding) {
  const auto type = static_cast<parquet::Type::type>(encoding.physical_type);
  return type == parquet::Type::INT32 || type == parquet::Type::FLOAT
             ? encoding.item_bytes == 4
             : type == parquet::Type::INT64 || type == parquet::Type::DOUBLE;
}

}  // namespace

PageSieve::PageSieve(std::unique_ptr<parquet::PageReader> pages, const ParquetEncoding& encoding)
    : pages_(std::move(pages)), encoding_(encoding), suits_(IsServedAsStored(encoding)) {}

size_t PageSieve::Advance(parquet::ColumnReader& reader, MutableBytes output) {
  if (!suits_) return 0;
  room_ = output;
  reader.HasNext();
  return output.size() - std::exchange(room_, {}).size();
}

std::shared_ptr<parquet::Page> PageSieve::NextPage() {
  while (std::shared_ptr<parquet::Page> page = pages_->NextPage()) {
    if (suits_ && page->type() == PageType::DICTIONARY_PAGE)
      KeepDictionary(static_cast<const parquet::DictionaryPage&>(*page));
    if (page->type() != PageType::DATA_PAGE && page->type() != PageType::DATA_PAGE_V2) return page;
    const auto& data = static_cast<const parquet::DataPage&>(*page);
    if (data.num_values() == 0) continue;  // Arrow's reader would take it for the column's end
    if (room_.empty() || !Decode(data)) return page;
    if (room_.empty()) break;
  }
  return nullptr;
}

// Arrow sees it next, and refuses a second one, or one that is not plain.
void PageSieve::KeepDictionary(const parquet::DictionaryPage& page) {
  const Bytes entries = BytesOf(page).first(
      std::clamp<int64_t>(page.num_values() * encoding_.item_bytes, 0, page.size()));
  dictionary_.assign(entries.begin(), entries.end());
}

bool PageSieve::Decode(const parquet::DataPage& page) {
  const int64_t bytes = page.num_values() * encoding_.item_bytes;
  const std::optional<Bytes> values = ValuesOf(page, encoding_.optional);
  if (!values || bytes < 0 || bytes > std::ssize(room_)) return false;
  if (page.encoding() == Encoding::PLAIN) {
    if (std::ssize(*values) < bytes) return false;
    std::ranges::copy(values->first(bytes), room_.begin());
  } else if ((page.encoding() != Encoding::RLE_DICTIONARY &&
              page.encoding() != Encoding::PLAIN_DICTIONARY) ||
             !LookUpAll(*values, dictionary_, encoding_.item_bytes, room_.first(bytes))) {
    return false;
  }
  room_ = room_.subspan(bytes);
  return true;
}

}  // namespace chunkfeed::server
