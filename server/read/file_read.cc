#include <algorithm>
#include <thread>
#include <utility>

#include "common/mutex.h"
#include "server/read/read_job.h"

namespace chunkfeed::server {
namespace {

class FileRead : public std::enable_shared_from_this<FileRead> {
 public:
  FileRead(std::shared_ptr<ReadJob> job, FileRequests file)
      : job_(std::move(job)),
        reader_(job_->reader()),
        resources_(job_->resources()),
        field_(reader_.field(file.field)),
        wanted_(std::move(file)) {}

  void Start() {
    if (wanted_.open) return Opened(*std::move(wanted_.open));
    reader_.Open(
        wanted_.field, wanted_.file, job_->shared_sink(),
        [self = shared_from_this()](absl::StatusOr<OpenFile> open) {
          open.ok() ? self->Opened(*std::move(open)) : self->FailAll(open.status());
        },
        wanted_.requests[0]);
  }

 private:
  using Locations = absl::InlinedVector<absl::StatusOr<ChunkLocation>, 1>;

  const Object& object() const { return *file_->open.object; }
  Priority priority() const { return job_->requester().priority; }

  void Opened(OpenFile open) {
    if (open.object == nullptr) {
      for (const ChunkRequest* request : wanted_.requests)
        job_->End(*request, job_->sink().TakeMissing(*request, /*no_file=*/true),
                  /*whole_file=*/true);
      return;
    }
    file_ = std::make_shared<JobFile>(JobFile{job_, wanted_.field, std::move(open)});
    Locate(nullptr, /*may_wait=*/false);
  }

  // Finds the chunks, or else the index that tells where they are. If their metadata is in no
  // cache, it starts again on a thread that may wait.
  void Locate(const ChunkRef& index, bool may_wait) {
    MetadataReader metadata(object(), may_wait);
    absl::StatusOr<ByteRange> range =
        index ? ByteRange() : field_.store->IndexOf(wanted_.file, metadata);
    Locations locations;
    const LocateOptions options =
        reader_.LocateOptionsFor(wanted_.field, index ? index->buffer.bytes() : Bytes());
    for (const ChunkRequest* request : wanted_.requests) {
      if (!range.ok() || range->bytes > 0 || metadata.would_wait()) break;
      locations.push_back(field_.store->Locate(request->chunk, metadata, options));
    }
    if (metadata.would_wait()) {
      return resources_.blocking.Post(
          job_->requester(), [self = shared_from_this(), index = index]() mutable {
            self->Locate(std::exchange(index, nullptr), /*may_wait=*/true);
            self->resources_.memory.EvictForWaiters();
          });
    }
    auto next = [self = shared_from_this(), range = std::move(range),
                 locations = std::move(locations)]() mutable {
      if (!range.ok()) return self->FailAll(range.status());
      range->bytes > 0 ? self->AwaitIndex(*range) : self->Dispatch(locations);
    };
    may_wait ? resources_.workers.Post(std::move(next), priority()) : next();
  }

  // An index is cached like a chunk. A shuffle may return to it at any time.
  void AwaitIndex(ByteRange range) {
    const int64_t number = -1 - wanted_.file;
    const StreamPosition last_use = {
        reader_.options().sequential ? wanted_.requests.back()->last_use.position + 1 : INT64_MAX,
        INT64_MAX};
    auto ready = [self = shared_from_this()](const absl::StatusOr<ChunkRef>& index) {
      if (!index.ok()) return self->FailAll(index.status());
      // A pin keeps the index that was first read, and a server's clock may hide a change.
      if ((*index)->file_content != self->object().version().content)
        return self->FailAll(ChangedError());
      self->Locate(*index, /*may_wait=*/false);
    };
    if (resources_.cache.GetOrLoad(job_->sink().pins(), {wanted_.field, number},
                                   file_->KeyOf(number), last_use, std::move(ready)))
      LoadIndex(range);
  }

  void LoadIndex(ByteRange range) {
    const auto publish = [file = file_,
                          number = wanted_.file](const absl::StatusOr<ChunkRef>& index) {
      file->resources().cache.Publish(file->KeyOf(-1 - number), index);
    };
    if (const absl::Status fits = resources_.CheckLoad(range.bytes); !fits.ok())
      return publish(fits);
    auto granted = [self = shared_from_this(), range,
                    publish](absl::StatusOr<std::vector<Buffer>> buffers) {
      if (!buffers.ok()) return publish(buffers.status());
      ChunkRef index = std::make_shared<const Chunk>(Chunk{
          .buffer = std::move(buffers->front()), .file_content = self->object().version().content});
      const MutableBytes bytes = index->buffer.bytes();
      self->file_->Read({{range.offset, bytes}},
                        [=, index = std::move(index)](absl::Status status) mutable {
                          if (status.ok())
                            status = self->field_.store->CheckIndex(self->wanted_.file, bytes);
                          status.ok() ? publish(index) : publish(status);
                          index.reset();
                          self->resources_.memory.EvictForWaiters();
                        });
    };
    resources_.memory.Take({range.bytes}, priority(), std::move(granted));
  }

  // It waits for nothing, since its caller may hold the index.
  void Dispatch(Locations& locations) {
    file_->bypass_cache = locations[0].ok() && reader_.BypassesCache(*locations[0]);
    for (size_t i = 0; i < locations.size(); ++i) {
      const ChunkRequest& request = *wanted_.requests[i];
      absl::StatusOr<ChunkLocation>& location = locations[i];
      if (!location.ok() || location->missing) {
        job_->End(request, location.ok() ? job_->sink().TakeMissing(request, /*no_file=*/false)
                                         : location.status());
        continue;
      }
      // A scalar is served as one row.
      if (location->strides.empty()) location->strides = {field_.type.bytes};
      absl::StatusOr<Route> route = job_->sink().RouteOf(request, *location);
      route.ok() ? Follow(request, *std::move(location), *std::move(route))
                 : job_->End(request, route.status());
    }
    if (!read_in_place_.empty()) ReadInPlace();
    LoadChunks(file_, std::move(loads_));
  }

  void Follow(const ChunkRequest& request, ChunkLocation location, Route route) {
    switch (route.kind) {
      case Route::Kind::kNowhere:
        return job_->Release();
      case Route::Kind::kExtents:
        extents_.insert(extents_.end(), route.extents.begin(), route.extents.end());

        return read_in_place_.push_back(&request);
      case Route::Kind::kStored:
        for (const ByteRange& range : route.ranges) {
          job_->Hold();
          AddLoad({&request, location, route.kind, nullptr, std::nullopt, range});
        }
        return job_->Release();
      default:
        return AddLoad({&request,
                        std::move(location),
                        route.kind,
                        route.memory,
                        std::move(route.subset),
                        {},
                        route.transposed_rows});
    }
  }

  void ReadInPlace() {
    job_->counters().read_in_place += std::ssize(read_in_place_);
    auto done = [self = shared_from_this()](const absl::Status& status) {
      for (const ChunkRequest* request : self->read_in_place_) self->job_->End(*request, status);
    };
    file_->Read(std::move(extents_), std::move(done));
  }

  void AddLoad(ChunkLoad load) {
    const ChunkRequest& request = *load.request;
    if (const absl::Status fits = resources_.CheckLoad(LoadBytes(field_, load)); !fits.ok()) {
      const int64_t stored = load.location.stored_bytes();
      const int64_t decoded = load.location.decoded_bytes;
      const bool absurd = stored > 2 * field_.CodecsOf(load.location).StoredBound(decoded);
      return job_->End(request, absurd ? Damaged("it has {} bytes, far too many for a chunk of {}",
                                                 stored, decoded)
                                       : fits);
    }
    const bool for_cache = load.kind == Route::Kind::kCache;
    if (for_cache || !field_.plain()) job_->counters().NoteNeeded(request.field, request.chunk);
    if (!for_cache ||
        resources_.cache.GetOrLoad(job_->sink().pins(), {request.field, request.chunk},
                                   file_->KeyOf(request.chunk), request.last_use,
                                   [job = job_, &request](const absl::StatusOr<ChunkRef>& chunk) {
                                     job->EndWith(request, chunk);
                                   })) {
      loads_.push_back(std::move(load));
    }
  }

  void FailAll(const absl::Status& status) {
    for (const ChunkRequest* request : wanted_.requests)
      job_->End(*request, status, /*whole_file=*/true);
  }

  const std::shared_ptr<ReadJob> job_;  // first, since it keeps the others
  ChunkReader& reader_;
  Resources& resources_;
  const Field& field_;
  FileRequests wanted_;
  std::shared_ptr<JobFile> file_;
  std::vector<ChunkLoad> loads_;
  std::vector<Extent> extents_;

  absl::InlinedVector<const ChunkRequest*, 1> read_in_place_;
};

}  // namespace

void ReadFile(std::shared_ptr<ReadJob> job, FileRequests file) {
  std::make_shared<FileRead>(std::move(job), std::move(file))->Start();
}

void JobFile::Read(std::vector<Extent> extents, Object::Done done) const {
  int64_t bytes = 0;
  for (const Extent& extent : extents) bytes += std::ssize(extent.into);
  auto then = [&job = *job, bytes, start = Clock::now(), caller = std::this_thread::get_id(),
               done = std::move(done)](absl::Status status) mutable {
    if (std::this_thread::get_id() == caller) job.counters().read_seconds += SecondsSince(start);
    job.counters().bytes_read += bytes;
    job.resources().workers.Run(
        [done = std::move(done), status = std::move(status)]() mutable { done(std::move(status)); },
        job.requester().priority);
  };
  open.object->Read(std::move(extents), {job->requester(), bypass_cache}, std::move(then));
}

}  // namespace chunkfeed::server
