#include "server/read/chunk_reader.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "common/hash.h"
#include "server/read/read_job.h"
#include "server/runtime/split_work.h"

namespace chunkfeed::server {
namespace {

// False if the chunk is no longer pinned.
bool AwaitPinned(const std::shared_ptr<ReadJob>& job, const ChunkRequest& request) {
  return job->resources().cache.Await(
      job->sink().pins(), {request.field, request.chunk},
      [job, &request](const absl::StatusOr<ChunkRef>& chunk) { job->EndWith(request, chunk); });
}

std::vector<FileRequests> GroupByFile(const std::shared_ptr<ReadJob>& job) {
  std::vector<std::tuple<size_t, int64_t, const ChunkRequest*>> sorted;
  for (const ChunkRequest& request : job->requests()) {
    if (request.shortcut == ChunkRequest::Shortcut::kPinned && AwaitPinned(job, request)) continue;
    sorted.emplace_back(request.field,
                        job->reader().field(request.field).store->FileOf(request.chunk), &request);
  }
  std::ranges::sort(sorted);
  std::vector<FileRequests> files;
  for (const auto& [field, file, request] : sorted) {
    if (files.empty() || files.back().field != field || files.back().file != file)
      files.push_back({field, file});
    files.back().requests.push_back(request);
  }
  return files;
}

}  // namespace

ChunkReader::ChunkReader(const ReadContext& context, std::vector<Field> fields,
                         ChunkReaderOptions options)
    : counted_((context.resources.CountReader(1), &context.resources)),
      resources_(context.resources),
      fields_(std::move(fields)),
      options_(std::move(options)),
      dataset_(ExtendWithText(0, options_.dataset)),
      counters_(fields_),
      snapshot_(
          context.storage, fields_, options_.use,
          {.time_ns = options_.opened_ns, .dataset = dataset_, .counters = counters_.remote}) {}

void ChunkReader::Read(std::vector<ChunkRequest> requests, std::shared_ptr<ChunkSink> sink) {
  const auto job =
      std::make_shared<ReadJob>(shared_from_this(), std::move(requests), std::move(sink));
  const auto weigh = [](const FileRequests& file) { return file.requests[0]->work; };
  SplitWork(resources_.workers, job->sink().priority(), GroupByFile(job), weigh,
            [job](std::vector<FileRequests> files) {
              for (FileRequests& file : PreloadIfCold(job, ReadInline(*job, std::move(files))))
                ReadFile(job, std::move(file));
            });
  job->Release();
}

void ChunkReader::Open(size_t field, int64_t file, std::shared_ptr<const ChunkSink> sink,
                       Opened opened, const ChunkRequest* request) {
  const Requester requester = RequesterFor(*sink);
  const bool by_request = snapshot_.OpensByRequest(field, file);
  auto granted = [this, self = shared_from_this(), field, file, request, requester, by_request,
                  sink = std::move(sink),
                  opened = std::move(opened)](Quota::Permit permit) mutable {
    if (sink->cancelled()) return opened(absl::CancelledError());
    OpenFile open = {std::move(permit)};
    if (by_request) {
      const ByteRange range = request == nullptr ? ByteRange() : FirstRead(file, *request);
      auto send = [this, self, field, file, range, requester, sink, open = std::move(open),
                   opened = std::move(opened)](Quota::Permit room) mutable {
        if (sink->cancelled()) return opened(absl::CancelledError());
        open.first_read = std::move(room);
        snapshot_.OpenByRequest(
            field, file, {requester, range},
            OnWorker(field, std::move(open), range, requester.priority, std::move(opened)));
      };
      return range.bytes == 0
                 ? send(nullptr)
                 : resources_.first_reads.Take(range.bytes, requester, std::move(send));
    }
    if ((open.object = snapshot_.TryOpen(field, file)) != nullptr) {
      open.version = VersionOf(field, *open.object);
      return opened(std::move(open));
    }
    resources_.blocking.Post(
        requester,
        [this, field, file,
         then = OnWorker(field, std::move(open), {}, requester.priority,
                         std::move(opened))]() mutable { then(snapshot_.Open(field, file)); });
  };
  (by_request ? resources_.requested_files : resources_.files)
      .Take(1, requester, std::move(granted));
}

Snapshot::Opened ChunkReader::OnWorker(size_t field, OpenFile file, ByteRange first_read,
                                       Priority priority, Opened opened) {
  return [self = shared_from_this(), field, file = std::move(file), first_read, priority,
          opened = std::move(opened)](absl::StatusOr<std::unique_ptr<Object>> object) mutable {
    if (object.ok() && *object != nullptr) {
      file.version = self->VersionOf(field, **object);
      file.object = std::move(*object);
    }
    // The reader goes with the task, so that it never ends on one of the storage's threads.
    ThreadPool& workers = self->resources_.workers;
    workers.Post(
        [self = std::move(self), status = object.status(), file = std::move(file), first_read,
         opened = std::move(opened)]() mutable {
          if (!status.ok()) file = {};
          const int64_t held = first_read.Inside(file.object ? file.object->size() : 0).bytes;
          if (file.first_read != nullptr) Quota::Shrink(file.first_read, held);
          status.ok() ? std::exchange(opened, nullptr)(std::move(file))
                      : std::exchange(opened, nullptr)(status);
        },
        priority);
  };
}

ByteRange ChunkReader::FirstRead(int64_t file, const ChunkRequest& request) const {
  // A larger chunk is better fetched in parts, at once, after a request for its size.
  const int64_t most_bytes = std::min(16 * kMiB, resources_.first_reads.limit() / 4);
  const Field& field = fields_[request.field];
  const ByteRange range = field.store->FirstRead(file, request.interest);
  // What the cache has only needs its version confirmed.
  const int64_t number = field.shared_index_bytes > 0 ? -1 - file : request.chunk;
  const bool is_of_use = range.bytes > 0 && range.bytes <= most_bytes &&
                         (request.interest == Interest::kLocation ||
                          !resources_.cache.HasAnyVersion(KeyOf(request.field, 0, number)));
  return is_of_use ? range : ByteRange();
}

uint64_t ChunkReader::VersionOf(size_t field, const Object& object) const {
  const bool unsure = fields_[field].mappable() && object.MayChangeUnseen();
  return object.version().revision + (unsure ? snapshot_.time_ns() : 0);
}

ChunkCache::Key ChunkReader::KeyOf(size_t field, uint64_t version, int64_t number) const {
  const uint64_t subset =
      number < 0 || options_.fields.empty() ? 0 : options_.fields[field].key_salt;
  return {fields_[field].identity + options_.key_salt + subset, version, number};
}

LocateOptions ChunkReader::LocateOptionsFor(size_t field, Bytes index) const {
  LocateOptions options = options_.fields.empty() ? fields_[field].DefaultLocateOptions()
                                                  : options_.fields[field].locate;
  options.index = index;
  return options;
}

bool ChunkReader::BypassesCache(const ChunkLocation& location) const {
  const double share =
      Real(location.stored_bytes()) / Real(std::max<int64_t>(location.decoded_bytes, 1));
  return std::min(share, 1.0) >= options_.bypass_cache_from;
}

}  // namespace chunkfeed::server
