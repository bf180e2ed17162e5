// A small file's way through the ring costs more CPU time than its bytes do. So a blocking thread
// has the kernel read several at once, and a worker then finds them all cached. Whatever is wrong
// with a file is left for ReadFile to meet.
#include <algorithm>
#include <ranges>
#include <utility>

#include "server/read/read_job.h"

namespace chunkfeed::server {
namespace {

// Up to this size a device takes about as long over a whole file as over its header.
constexpr int64_t kMostPreloadedBytes = 256 * kKiB;

// A thread opens its files in turn, so it gets few if opening them waits for the device too.
constexpr int64_t kFilesAThread = 32;
constexpr int64_t kUnopenedFilesAThread = 4;

enum class Cached : uint8_t { kNothing, kName, kBytes };

// Takes `amount` out of a permit that has as much.
Quota::Permit Split(Quota::Permit& permit, int64_t amount) {
  permit.get_deleter().amount -= amount;
  return {permit.get(), {amount, permit.get_deleter().dataset}};
}

bool MayReadSmallFile(const ChunkReader& reader, const FileRequests& file) {
  const Field& field = reader.field(file.field);
  const ChunkRequest& request = *file.requests[0];
  return field.chunk_bytes() <= kMostPreloadedBytes && field.shared_index_bytes == 0 &&
         request.interest != Interest::kLocation &&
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
void Preload(ReadJob& job, std::vector<FileRequests>& files, Quota::Permit permit) {
  ChunkReader& reader = job.reader();
  std::vector<const Object*> started;
  for (FileRequests& file : files) {
    if (job.sink().cancelled()) return;
    absl::StatusOr<std::unique_ptr<Object>> opened = reader.snapshot().Open(file.field, file.file);
    if (!opened.ok()) continue;
    const Object* object = opened->get();
    file.open = {.permit = Split(permit, 1),
                 .object = *std::move(opened),
                 .version = object == nullptr ? 0 : reader.VersionOf(file.field, *object)};
    if (object == nullptr || !IsWorthPreloading(reader, file.field, *object)) continue;
    object->StartPreload();
    started.push_back(object);
  }
  // The last comes first, so that the thread mostly sleeps just once.
  std::byte last{};
  for (const Object* object : std::views::reverse(started))
    object->ReadBlocking(object->size() - 1, {&last, 1}).IgnoreError();
  job.counters().preloaded += std::ssize(started);
}

void PreloadAndRead(const std::shared_ptr<ReadJob>& job, std::vector<FileRequests> files) {
  const int64_t count = std::ssize(files);
  auto granted = [job, files = std::move(files)](Quota::Permit permit) mutable {
    job->resources().blocking.Post(
        job->requester(), [job, files = std::move(files), permit = std::move(permit)]() mutable {
          Preload(*job, files, std::move(permit));
          // The job goes with the task, so that it never ends on a blocking thread.
          ThreadPool& workers = job->resources().workers;
          const Priority priority = job->requester().priority;
          workers.Post(
              [job = std::move(job), files = std::move(files)]() mutable {
                for (FileRequests& file : ReadInline(*job, std::move(files)))
                  ReadFile(job, std::move(file));
              },
              priority);
        });
  };
  job->resources().files.Take(count, job->requester(), std::move(granted));
}

}  // namespace

std::vector<FileRequests> PreloadIfCold(const std::shared_ptr<ReadJob>& job,
                                        std::vector<FileRequests> files) {
  ChunkReader& reader = job->reader();
  if (reader.snapshot().is_remote()) return files;
  const auto small = std::ranges::stable_partition(
      files, [&](const FileRequests& file) { return !MayReadSmallFile(reader, file); });
  if (small.empty()) return files;
  // ReadInline has tried the first, which starts to read them.
  const Cached cached = WhatIsCached(reader, small.back());
  if (cached == Cached::kBytes) return files;
  const int64_t most =
      std::clamp<int64_t>(job->resources().files.limit() / 8, 1,
                          cached == Cached::kName ? kFilesAThread : kUnopenedFilesAThread);
  for (auto first = small.begin(); first != small.end();) {
    const auto end = std::ranges::next(first, most, small.end());
    PreloadAndRead(job, {std::move_iterator(std::exchange(first, end)), std::move_iterator(end)});
  }
  files.erase(small.begin(), small.end());
  return files;
}

}  // namespace chunkfeed::server
