// For small files that a cache has, where queues and buffers would cost more than the bytes.
// Whatever is unusual or wrong is left for ReadFile to meet.
#include <array>
#include <string_view>
#include <utility>

#include "common/mutex.h"
#include "server/read/read_job.h"

namespace chunkfeed::server {
namespace {

// Each worker keeps this much, outside the budget.
constexpr int64_t kScratchBytes = 4 * kMostInlineChunkBytes;

class InlineReader {
 public:
  explicit InlineReader(ReadJob& job) : job_(job), reader_(job.reader()) {}

  bool Try(const FileRequests& file) {
    const ChunkRequest& request = *file.requests[0];
    const Field& field = reader_.field(file.field);
    const std::unique_ptr<Object> own =
        file.open ? nullptr : reader_.snapshot().TryOpen(file.field, file.file);
    const Object* object = (file.open ? file.open->object : own).get();
    if (object == nullptr) return false;
    if (request.shortcut == ChunkRequest::Shortcut::kCached) return TakeCached(*object, request);
    const ExpectedLayout* expected = field.store->expected_layout();
    if (expected != nullptr && expected->size == object->size() &&
        Load(*object, expected->location, expected->front, request))
      return true;
    MetadataReader metadata(*object, /*may_wait=*/false);
    if (!field.store->IndexOf(file.file, metadata).ok()) return false;
    const absl::StatusOr<ChunkLocation> location =
        field.store->Locate(request.chunk, metadata, reader_.LocateOptionsFor(file.field, {}));
    return location.ok() && Load(*object, *location, "", request);
  }

  // Ends the requests that succeeded, together, since the counters are shared with other cores.
  void Finish(int64_t requests) {
    ReadCounters& counters = job_.counters();
    counters.read_inline += requests;
    counters.bytes_read += bytes_read_;
    counters.chunks_decoded += decoded_;
    counters.read_seconds += read_seconds_;
    counters.decode_seconds += SecondsSince(start_) - read_seconds_;
    job_.Release(requests);
  }

 private:
  bool TakeCached(const Object& object, const ChunkRequest& request) {
    const ChunkRef chunk = job_.resources().cache.Peek(
        reader_.KeyOf(request.field, reader_.VersionOf(request.field, object), request.chunk));
    if (chunk == nullptr || !job_.sink().Take(request, ChunkView::Of(chunk)).ok()) return false;
    job_.counters().NoteNeeded(request.field, request.chunk);
    return true;
  }

  // The file must have `front` just before the chunk.
  bool Load(const Object& object, const ChunkLocation& location, std::string_view front,
            const ChunkRequest& request) {
    thread_local std::vector<std::byte> scratch(kScratchBytes);
    const Field& field = reader_.field(request.field);
    const CodecChain& codecs = field.CodecsOf(location);
    const int64_t stored_bytes = codecs.empty() ? 0 : location.first.bytes;
    if (location.missing || location.runs != 1 || location.big_endian || location.strides.empty() ||
        reader_.BypassesCache(location) ||
        location.decoded_bytes + std::ssize(front) + stored_bytes +
                codecs.ScratchBytes(location.decoded_bytes) >
            kScratchBytes) {
      return false;
    }
    MutableBytes rest = scratch;
    const auto take = [&](size_t bytes) {
      return std::exchange(rest, rest.subspan(bytes)).first(bytes);
    };
    std::byte* memory = job_.sink().InlineMemory(request, location);
    const MutableBytes decoded = memory != nullptr ? MutableBytes(memory, location.decoded_bytes)
                                                   : take(location.decoded_bytes);
    const MutableBytes stored = codecs.empty() ? decoded : take(stored_bytes);
    const MutableBytes found = take(front.size());
    const std::array<iovec, 2> into = {
        {{found.data(), found.size()}, {stored.data(), stored.size()}}};
    const Clock::time_point start = Clock::now();
    const bool read = object.TryRead(location.first.offset - std::ssize(front),
                                     std::span(into).last(front.empty() ? 1 : 2), /*check=*/true);
    read_seconds_ += SecondsSince(start);
    if (!read || AsText(found) != front || !field.Decode(location, stored, decoded, rest).ok() ||
        (memory == nullptr &&
         !job_.sink().Take(request, {decoded, location.shape, location.strides}).ok())) {
      return false;
    }
    bytes_read_ += location.first.bytes;
    if (!field.plain()) {
      ++decoded_;
      job_.counters().NoteNeeded(request.field, request.chunk);
    }
    return true;
  }

  ReadJob& job_;
  ChunkReader& reader_;
  const Clock::time_point start_ = Clock::now();
  int64_t bytes_read_ = 0;
  int64_t decoded_ = 0;
  double read_seconds_ = 0;
};

}  // namespace

std::vector<FileRequests> ReadInline(ReadJob& job, std::vector<FileRequests> files) {
  using enum ChunkRequest::Shortcut;
  InlineReader reader(job);
  std::vector<FileRequests> rest;
  int misses = 0;
  for (size_t i = 0; i < files.size(); ++i) {
    const ChunkRequest::Shortcut shortcut = files[i].requests[0]->shortcut;
    if (i > 0 && files[i].field != files[i - 1].field) misses = 0;
    // After two misses a field's files are likely to be cold, and trying would open each twice.
    if (misses < 2 && (shortcut == kCached || shortcut == kInline) &&
        files[i].requests.size() == 1 && !job.sink().cancelled() && reader.Try(files[i])) {
      files[i].open.reset();
      continue;
    }
    ++misses;
    rest.push_back(std::move(files[i]));
  }
  if (rest.size() < files.size()) reader.Finish(std::ssize(files) - std::ssize(rest));
  return rest;
}

}  // namespace chunkfeed::server
