#include "client/cpp/segments.h"

#include <algorithm>

#include "client/cpp/state.h"
#include "common/shape.h"
#include "common/text.h"

namespace chunkfeed::client {

absl::Status ForEachArrival(Call::Message& message, const Layout& layout, int64_t row_limit,
                            absl::FunctionRef<absl::Status(Arrival)> use) {
  const auto stray = [] { return Damaged("the daemon sent a frame that does not fit the stream"); };
  const auto cut = [&](const v1::StreamResponse::Segment& segment, bool placed) {
    const auto array = static_cast<size_t>(segment.array());
    if (array >= layout.arrays.size()) return stray();
    const int64_t row_bytes = layout.arrays[array].sample_bytes;
    int64_t left = segment.length();
    if (segment.row() < 0 || segment.row() >= row_limit || segment.offset() < 0 ||
        segment.offset() >= row_bytes || left < 1 ||
        left > (placed ? kMaxBytes : std::ssize(message.payload)) ||
        (segment.offset() + left - 1) / row_bytes >= row_limit - segment.row()) {
      return stray();
    }
    int64_t offset = segment.row() % layout.rows * row_bytes + segment.offset();
    for (int64_t batch = segment.row() / layout.rows; left > 0; ++batch, offset = 0) {
      const int64_t bytes = std::min(left, layout.rows * row_bytes - offset);
      CF_RETURN_IF_ERROR(use({batch, array, offset, bytes,
                              placed ? std::nullopt : std::optional(message.payload.Take(bytes))}));
      left -= bytes;
    }
    return absl::OkStatus();
  };
  for (const auto& segment : message.head.placed()) CF_RETURN_IF_ERROR(cut(segment, true));
  for (const auto& segment : message.head.segments()) CF_RETURN_IF_ERROR(cut(segment, false));
  return message.payload.size() == 0 ? absl::OkStatus() : stray();
}

absl::StatusOr<v1::StreamResponse::Header> ReadHeader(Call& call, const std::string& dataset,
                                                      const v1::Schema& expected) {
  CF_ASSIGN_OR_RETURN(const Call::Message* message, call.Read(-1));
  if (message == nullptr || !message->head.has_header())
    return Damaged("the daemon sent no header");
  const v1::Schema& schema = message->head.header().schema();
  const auto same = [](const v1::Schema::Array& a, const v1::Schema::Array& b) {
    return a.SerializeAsString() == b.SerializeAsString();
  };
  const std::string differences = Differences(FingerprintOf(expected), FingerprintOf(schema));
  if (!differences.empty() || !std::ranges::equal(schema.arrays(), expected.arrays(), same)) {
    return Unusable("{}: the dataset has changed since it was opened: {}", Printable(dataset),
                    differences);
  }
  return message->head.header();
}

}  // namespace chunkfeed::client
