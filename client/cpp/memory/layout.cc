#include "client/cpp/memory/layout.h"

#include "common/element_type.h"
#include "common/memory_link.h"
#include "common/shape.h"

namespace chunkfeed::client {

absl::StatusOr<Layout> Layout::Of(const v1::Schema& schema, int64_t rows) {
  Layout layout{.rows = rows};
  for (const v1::Schema::Array& array : schema.arrays()) {
    CF_ASSIGN_OR_RETURN(const ElementType type, ParseTypeName(array.dtype()));
    const std::vector<int64_t> shape(array.sample_shape().begin(), array.sample_shape().end());
    const int64_t sample_bytes = CheckedBytes(shape, type.bytes).value_or(-1);
    const std::optional<int64_t> bytes = CheckedBytes(Shape{rows, sample_bytes}, 1);
    if (!bytes || layout.buffer_bytes > kMaxBytes)
      return TooLarge("a batch of {} samples is too large", rows);
    layout.arrays.push_back(
        {array.name(), array.dtype(), shape, type.bytes, sample_bytes, layout.buffer_bytes});
    layout.sample_bytes += sample_bytes;
    layout.buffer_bytes += CeilDiv(*bytes, kArrayAlignment) * kArrayAlignment;
  }
  const size_t count = layout.arrays.size();
  if (count < 3 || layout.arrays[count - 2].sample_bytes != 8 ||
      layout.arrays[count - 1].sample_bytes != 1) {
    return Damaged("the daemon's schema does not end with _indices and _valid");
  }
  // The host reads those two, so no GPU may decode them.
  for (const v1::Schema::StoredArray& stored : schema.stored_arrays()) {
    if (static_cast<size_t>(stored.array()) >= layout.indices_array() || schema.ragged())
      return Damaged("the daemon's schema has chunks for an array that cannot have any");
  }
  return layout;
}

}  // namespace chunkfeed::client
