#include "client/cpp/decode/stored_pieces.h"

#include "client/cpp/rpc/segments.h"
#include "common/size.h"

namespace chunkfeed::client {
namespace {

using Piece = v1::StreamResponse::StoredChunk;

auto PlaceOf(const Piece& piece) { return std::tuple(piece.array(), piece.row(), piece.offset()); }

// For its first piece, whose array and row have been checked.
absl::StatusOr<ReceivedChunk> NewChunk(const Piece& piece, size_t sender, const Layout& layout,
                                       std::shared_ptr<const PreparedEncoding> encoding) {
  const int64_t row_bytes = layout.arrays[piece.array()].sample_bytes;
  if (piece.offset() < 0 || piece.offset() > row_bytes - encoding->reach_bytes ||
      piece.stored_bytes() < 1 ||
      piece.stored_bytes() > kMiB + 4 * encoding->encoding.decoded_bytes)
    return StrayFrame();
  ReceivedChunk chunk = {.encoding = std::move(encoding),
                         .batch = piece.row() / layout.rows,
                         .array = static_cast<size_t>(piece.array()),
                         .offset = piece.row() % layout.rows * row_bytes + piece.offset(),
                         .name = piece.name(),
                         .sender = sender,
                         .stored_bytes = piece.stored_bytes()};
  chunk.data.reset(new (std::nothrow) std::byte[piece.stored_bytes()]);
  if (chunk.data == nullptr)
    return TooLarge("no memory for a chunk of {}", FormatSize(piece.stored_bytes()));
  return chunk;
}

}  // namespace

absl::StatusOr<StoredPieces::Partial> StoredPieces::Continued(const Piece& piece) {
  const MutexLock lock(mutex_);
  auto found = partial_.extract(PlaceOf(piece));
  if (!found || found.mapped().received_bytes != piece.from()) return StrayFrame();
  return std::move(found.mapped());
}

absl::Status StoredPieces::Add(Call::Message& message, size_t sender, const Layout& layout,
                               int64_t row_limit,
                               absl::FunctionRef<absl::Status(ReceivedChunk)> use) {
  std::vector<std::shared_ptr<const PreparedEncoding>> encodings(message.head.encodings_size());
  for (const Piece& piece : message.head.stored_chunks()) {
    if (static_cast<size_t>(piece.array()) >= layout.arrays.size() || piece.row() < 0 ||
        piece.row() >= row_limit || static_cast<size_t>(piece.encoding()) >= encodings.size())
      return StrayFrame();
    Partial partial;
    if (piece.from() == 0) {
      std::shared_ptr<const PreparedEncoding>& encoding = encodings[piece.encoding()];
      if (encoding == nullptr) {
        CF_ASSIGN_OR_RETURN(encoding, decoding_.Prepare(message.head.encodings(piece.encoding()),
                                                        layout.arrays[piece.array()].item_bytes));
      }
      CF_ASSIGN_OR_RETURN(partial.chunk, NewChunk(piece, sender, layout, encoding));
    } else {
      CF_ASSIGN_OR_RETURN(partial, Continued(piece));
    }
    const int64_t missing_bytes = partial.chunk.stored_bytes - partial.received_bytes;
    if (piece.length() < 1 || piece.length() > std::min(missing_bytes, std::ssize(message.payload)))
      return StrayFrame();
    message.payload.CopyTo(
        MutableBytes(&partial.chunk.data[partial.received_bytes], piece.length()));
    partial.received_bytes += piece.length();
    if (piece.length() == missing_bytes) {
      CF_RETURN_IF_ERROR(use(std::move(partial.chunk)));
    } else if (const MutexLock lock(mutex_);
               !partial_.emplace(PlaceOf(piece), std::move(partial)).second) {
      return StrayFrame();
    }
  }
  return message.payload.size() == 0 ? absl::OkStatus() : StrayFrame();
}

}  // namespace chunkfeed::client
