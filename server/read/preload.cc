// A small file's way through the ring costs more CPU time than its bytes do. So a blocking thread
// has the kernel read several at once, and a worker then finds them all cached. Whatever is wrong
// with a file is left for ReadFile to meet.
#include <algorithm>
#include <iterator>
#include <ranges>
#include <span>
#include <utility>

#include "server/read/read_job.h"

namespace chunkfeed::server {
namespace {

// Up to this size a device takes about as long over a whole file as over its header.
constexpr int64_t kMostPreloadedBytes = 256 * kKiB;

// What the backend's cache has of a file.
enum class Cached : uint8_t { kNothing, kName, kBytes };

// A thread opens its files in turn, so it gets few if opening them waits for the device too.
int64_t FilesAThread(const Quota& open_files, Cached cached) {
  return std::clamp<int64_t>(std::min(open_files.limit() / 8, open_files.available() / 2), 1,
                             cached == Cached::kName ? 32 : 4);
}

// Splits a permit for one file off a permit for several.
Quota::Permit TakeOne(Quota::Permit& permit) {
  --permit.get_deleter().amount;
  return {permit.get(), {1, permit.get_deleter().dataset}};
}

// Whether the request will read from one of a field's many files, which may be small.
bool MayPreload(ChunkReader& reader, const FileRequests& file) {
  const Field& field = reader.field(file.field);
  const ChunkRequest& request = *file.requests[0];
  return field.chunk_bytes() <= kMostPreloadedBytes && field.shared_index_bytes == 0 &&
         request.interest != Interest::kLocation &&
         field.store->FileOf(0) != field.store->FileOf(field.chunks() - 1) &&
         !field.store->ReferenceOf(file.file) &&
         !reader.snapshot().OpensByRequest(file.field, file.file) &&
         !reader.resources().cache.HasAnyVersion(reader.KeyOf(file.field, 0, request.chunk));
}

bool IsWorthPreloading(const ChunkReader& reader, size_t field, const Object& object) {
  return object.size() > 0 && object.size() <= kMostPreloadedBytes &&
         !reader.BypassesCache(
             {.first = {0, object.size()}, .decoded_bytes = reader.field(field).chunk_bytes()});
}

// A file that is not worth preloading counts as cached.
Cached WhatIsCached(ChunkReader& reader, const FileRequests& file) {
  const std::unique_ptr<Object> object = reader.snapshot().TryOpen(file.field, file.file);
  if (object == nullptr) return Cached::kNothing;
  std::byte last{};
  const iovec into = {&last, 1};
  return !IsWorthPreloading(reader, file.field, *object) ||
                 object->TryRead(object->size() - 1, {&into, 1}, /*check=*/false)
             ? Cached::kBytes
             : Cached::kName;
}

// Opens the files, each with its part of `permit`, and blocks until the backend has them cached.
// With Cached::kName, a file whose name is not cached after all is left unopened.
void Preload(ReadJob& job, std::span<FileRequests> files, Cached cached, Quota::Permit permit) {
  ChunkReader& reader = job.reader();
  std::vector<const Object*> started;
  for (FileRequests& file : files) {
    if (job.sink().cancelled()) return;
    absl::StatusOr<std::unique_ptr<Object>> opened =
        cached == Cached::kName ? reader.snapshot().TryOpen(file.field, file.file)
                                : reader.snapshot().Open(file.field, file.file);
    if (!opened.ok() || (cached == Cached::kName && *opened == nullptr)) continue;
    const Object* object = opened->get();
    file.open = {.permit = TakeOne(permit),
                 .object = *std::move(opened),
                 .version = object == nullptr ? 0 : reader.VersionOf(file.field, *object)};
    if (object == nullptr || !IsWorthPreloading(reader, file.field, *object)) continue;
    object->StartPreload();
    started.push_back(object);
  }
  // The last file is likely to arrive last, so waiting for it first mostly takes just one sleep.
  std::byte last{};
  for (const Object* object : std::views::reverse(started))
    object->ReadBlocking(object->size() - 1, {&last, 1}).IgnoreError();
  job.counters().preloaded += std::ssize(started);
}

std::vector<FileRequests> MoveOut(std::span<FileRequests> files) {
  return {std::move_iterator(files.begin()), std::move_iterator(files.end())};
}

void PreloadAndRead(const std::shared_ptr<ReadJob>& job, std::span<FileRequests> files,
                    Cached cached);

void ReadPreloaded(const std::shared_ptr<ReadJob>& job, std::vector<FileRequests> files,
                   Cached cached) {
  if (cached == Cached::kName) {
    const auto unopened = std::ranges::stable_partition(
        files, [](const FileRequests& file) { return file.open.has_value(); });
    PreloadAndRead(job, unopened, Cached::kNothing);
    files.erase(unopened.begin(), unopened.end());
  }
  for (FileRequests& file : ReadInline(*job, std::move(files))) ReadFile(job, std::move(file));
}

// It moves from `files`.
void PreloadAndRead(const std::shared_ptr<ReadJob>& job, std::span<FileRequests> files,
                    Cached cached) {
  Resources& resources = job->resources();
  const Requester requester = job->requester();
  while (!files.empty()) {
    const int64_t count = std::min(FilesAThread(resources.files, cached), std::ssize(files));
    auto preload = [&resources, requester, job = job, group = MoveOut(files.first(count)),
                    cached](Quota::Permit permit) mutable {
      Preload(*job, group, cached, std::move(permit));
      // The job goes with the task, so that it never ends on a blocking thread.
      resources.workers.Post([job = std::move(job), group = std::move(group),
                              cached]() mutable { ReadPreloaded(job, std::move(group), cached); },
                             requester.priority);
    };
    files = files.subspan(count);
    resources.files.Take(
        count, requester,
        [&resources, requester, preload = std::move(preload)](Quota::Permit permit) mutable {
          resources.blocking.Post(
              requester, [preload = std::move(preload), permit = std::move(permit)]() mutable {
                preload(std::move(permit));
              });
        });
  }
}

}  // namespace

std::vector<FileRequests> PreloadIfCold(const std::shared_ptr<ReadJob>& job,
                                        std::vector<FileRequests> files) {
  ChunkReader& reader = job->reader();
  if (reader.snapshot().is_remote()) return files;
  std::vector<FileRequests> rest;
  std::vector<FileRequests> small;  // of one field
  for (size_t i = 0; i < files.size(); ++i) {
    const bool ends_field = i + 1 == files.size() || files[i + 1].field != files[i].field;
    std::vector<FileRequests>& list = MayPreload(reader, files[i]) ? small : rest;
    list.push_back(std::move(files[i]));
    if (!ends_field || small.empty()) continue;
    // One file is probed for all. Not the first, which ReadInline's try has begun to load.
    if (const Cached cached = WhatIsCached(reader, small.back()); cached == Cached::kBytes) {
      std::ranges::move(small, std::back_inserter(rest));
    } else {
      PreloadAndRead(job, small, cached);
    }
    small.clear();
  }
  return rest;
}

}  // namespace chunkfeed::server
