#include "server/format/read_vector.h"

#include <algorithm>

#include "common/size.h"
#include "server/format/stored_chunk.h"

namespace chunkfeed::server {
namespace {

// Empty if it is missing.
absl::StatusOr<std::string> ReadChunk(const Field& field, int64_t chunk) {
  constexpr int64_t kMostBytes = 16 * kMiB;
  CF_ASSIGN_OR_RETURN(const std::optional<StoredChunk> found, StoredChunk::Find(field, chunk));
  if (!found) return "";
  const Placement& place = found->place;
  FileView view(found->file, /*may_wait=*/true);
  const int64_t scratch_bytes = field.CodecsOf(place).ScratchBytes(place.decoded_bytes);
  if (std::max(place.first.bytes, scratch_bytes) > kMostBytes)
    return TooLarge("a chunk is too large");
  CF_ASSIGN_OR_RETURN(const std::string_view stored,
                      view.Read(place.first.offset, place.first.bytes));
  std::string decoded(place.decoded_bytes, '\0');
  std::vector<std::byte> scratch(scratch_bytes);
  CF_RETURN_IF_ERROR(
      field.Decode(place, AsBytes(stored), std::as_writable_bytes(std::span(decoded)), scratch));
  for (auto word = decoded.begin(); place.big_endian && word != decoded.end();
       word += field.type.word_bytes())
    std::reverse(word, word + field.type.word_bytes());
  return decoded;
}

}  // namespace

absl::StatusOr<std::string> ReadVector(Field field) {
  CF_RETURN_IF_ERROR(field.Pin());
  std::string values;
  for (int64_t chunk = 0; chunk < field.chunks(); ++chunk) {
    CF_ASSIGN_OR_RETURN(const std::string some, ReadChunk(field, chunk));
    values += some;
    for (int64_t i = 0; some.empty() && i < field.chunk_shape[0]; ++i) values += AsText(field.fill);
  }
  values.resize(field.shape[0] * field.type.bytes);
  return values;
}

}  // namespace chunkfeed::server
