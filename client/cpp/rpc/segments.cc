#include "client/cpp/rpc/segments.h"

#include <algorithm>

#include "client/cpp/base/state.h"
#include "common/shape.h"
#include "common/text.h"

namespace chunkfeed::client {

namespace {

using Use = absl::FunctionRef<absl::Status(ReceivedRange)>;

// For a segment that has been checked. `payload` is null if its bytes are in place.
absl::Status CutRange(const v1::StreamResponse::Segment& segment, const Layout& layout,
                      ScatteredBytes* payload, Use use) {
  const auto array = static_cast<size_t>(segment.array());
  const int64_t row_bytes = layout.arrays[array].sample_bytes;
  int64_t offset = segment.row() % layout.rows * row_bytes + segment.offset();
  for (int64_t batch = segment.row() / layout.rows, left = segment.length(); left > 0;
       ++batch, offset = 0) {
    const int64_t bytes = std::min(left, layout.rows * row_bytes - offset);
    CF_RETURN_IF_ERROR(
        use({batch, array, offset, bytes,
             payload == nullptr ? std::nullopt : std::optional(payload->Take(bytes))}));
    left -= bytes;
  }
  return absl::OkStatus();
}

absl::Status CutListed(const v1::StreamResponse::Segment& segment, std::span<const int64_t> rows,
                       const Layout& layout, ScatteredBytes& payload, Use use) {
  const auto array = static_cast<size_t>(segment.array());
  const int64_t row_bytes = layout.arrays[array].sample_bytes;
  rows = rows.subspan(segment.row());
  for (int64_t offset = segment.offset(), left = segment.length(); left > 0; offset = 0) {
    const int64_t batch = rows[0] / layout.rows;
    const int64_t in_batch =
        std::ranges::lower_bound(rows, (batch + 1) * layout.rows) - rows.begin();
    const int64_t whole = offset > 0 ? 0 : std::min(in_batch, left / row_bytes);
    const int64_t bytes = whole > 0 ? whole * row_bytes : std::min(left, row_bytes - offset);
    CF_RETURN_IF_ERROR(
        use({batch, array, whole > 0 ? 0 : rows[0] % layout.rows * row_bytes + offset, bytes,
             payload.Take(bytes), rows.first(whole)}));
    rows = rows.subspan(std::max<int64_t>(whole, 1));
    left -= bytes;
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ForEachRange(Call::Message& message, const Layout& layout, int64_t row_limit,
                          Use use) {
  const std::span<const int64_t> rows(message.head.rows().data(), message.head.rows().size());
  if (!rows.empty() && (rows.front() < 0 || rows.back() >= row_limit ||
                        std::ranges::adjacent_find(rows, std::greater_equal()) != rows.end()))
    return StrayFrame();
  const auto fits = [&](const v1::StreamResponse::Segment& segment, int64_t most_rows,
                        int64_t most_bytes) {
    if (static_cast<size_t>(segment.array()) >= layout.arrays.size()) return false;
    const int64_t row_bytes = layout.arrays[segment.array()].sample_bytes;
    return segment.row() >= 0 && segment.row() < most_rows && segment.offset() >= 0 &&
           segment.offset() < row_bytes && segment.length() >= 1 &&
           segment.length() <= most_bytes &&
           (segment.offset() + segment.length() - 1) / row_bytes < most_rows - segment.row();
  };
  for (const auto& segment : message.head.placed()) {
    if (!fits(segment, row_limit, kMaxBytes)) return StrayFrame();
    CF_RETURN_IF_ERROR(CutRange(segment, layout, nullptr, use));
  }
  for (const auto& segment : message.head.segments()) {
    if (!fits(segment, rows.empty() ? row_limit : std::ssize(rows), std::ssize(message.payload)))
      return StrayFrame();
    CF_RETURN_IF_ERROR(rows.empty() ? CutRange(segment, layout, &message.payload, use)
                                    : CutListed(segment, rows, layout, message.payload, use));
  }
  return message.payload.size() == 0 || !message.head.stored_chunks().empty() ? absl::OkStatus()
                                                                              : StrayFrame();
}

std::string SchemaDifferences(const v1::Schema& before, const v1::Schema& now) {
  const auto same = [](const v1::Schema::Array& a, const v1::Schema::Array& b) {
    return a.SerializeAsString() == b.SerializeAsString();
  };
  const std::string differences = Differences(FingerprintOf(before), FingerprintOf(now));
  return !differences.empty() || std::ranges::equal(now.arrays(), before.arrays(), same)
             ? differences
             : "a batch has other arrays";
}

absl::StatusOr<v1::StreamResponse::Header> ReadHeader(Call& call, const std::string& dataset,
                                                      const v1::Schema& expected) {
  const Call::Message* message = nullptr;
  do {
    CF_ASSIGN_OR_RETURN(message, call.Read(-1));
    // An empty message is a sign of progress.
  } while (message != nullptr && message->head.ByteSizeLong() == 0 && message->payload.size() == 0);
  if (message == nullptr || !message->head.has_header())
    return Damaged("the daemon sent no header");
  if (const std::string differences = SchemaDifferences(expected, message->head.header().schema());
      !differences.empty()) {
    return Unusable("{}: the dataset has changed since it was opened: {}", Printable(dataset),
                    differences);
  }
  return message->head.header();
}

}  // namespace chunkfeed::client
