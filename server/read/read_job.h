// The steps of ChunkReader::Read. Nothing outside this folder needs them.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "server/read/chunk_reader.h"

namespace chunkfeed::server {

// One call to Read. Each request must be ended just once, and the last tells the sink.
// Thread-safe.
class ReadJob {
 public:
  ReadJob(std::shared_ptr<ChunkReader> reader, std::vector<ChunkRequest> requests,
          std::shared_ptr<ChunkSink> sink)
      : reader_(std::move(reader)),
        sink_(std::move(sink)),
        requests_(std::move(requests)),
        requester_(reader_->RequesterFor(*sink_)),
        unended_(std::ssize(requests_) + 1) {}

  ChunkReader& reader() const { return *reader_; }
  Resources& resources() const { return reader_->resources(); }
  ReadCounters& counters() const { return reader_->counters(); }
  ChunkSink& sink() const { return *sink_; }
  const std::shared_ptr<ChunkSink>& shared_sink() const { return sink_; }
  const std::vector<ChunkRequest>& requests() const { return requests_; }
  const Requester& requester() const { return requester_; }

  void End(const ChunkRequest& request, const absl::Status& status, bool whole_file = false) {
    if (!status.ok()) sink_->Fail(request, status, whole_file);
    Release();
  }
  void EndWith(const ChunkRequest& request, const absl::StatusOr<ChunkRef>& chunk) {
    End(request, chunk.ok() ? sink_->Take(request, ChunkView::Of(*chunk)) : chunk.status());
  }

  // Each request is a hold, and releasing it ends it well. The job begins with one hold more.
  void Hold() { ++unended_; }
  void Release(int64_t count = 1) {
    const int64_t left = unended_ -= count;
    CF_CHECK(left >= 0);
    if (left == 0) sink_->Done();
  }

 private:
  const std::shared_ptr<ChunkReader> reader_;  // first, since it keeps the Resources
  const std::shared_ptr<ChunkSink> sink_;
  const std::vector<ChunkRequest> requests_;
  const Requester requester_;
  std::atomic<int64_t> unended_;
};

struct FileRequests {
  size_t field;
  int64_t file;
  absl::InlinedVector<const ChunkRequest*, 1> requests;
  std::optional<OpenFile> open;  // if preloading has opened it
};

// An open file that some of a job's requests read from. It closes when their last task ends.
struct JobFile {
  std::shared_ptr<ReadJob> job;
  size_t field_index;
  OpenFile open;
  bool bypass_cache = false;  // set before its chunks are read

  const Field& field() const { return job->reader().field(field_index); }
  Resources& resources() const { return job->resources(); }
  ChunkCache::Key KeyOf(int64_t number) const {
    return job->reader().KeyOf(field_index, open.version, number);
  }
  // Object::Read, with the counters kept and `done` called on a worker. `done` must keep this.
  void Read(std::vector<Extent> extents, Object::Done done) const;
};

// A chunk to read into a buffer or Route::memory.
struct ChunkLoad {
  const ChunkRequest* request;
  ChunkLocation location;
  Route::Kind kind;
  std::byte* memory = nullptr;
  std::optional<ChunkSubset> subset;
  ByteRange stored;             // for Kind::kStored
  int64_t transposed_rows = 0;  // as in Route

  int64_t buffer_bytes() const {
    return kind == Route::Kind::kStored ? stored.bytes
           : subset                     ? subset->bytes()
                                        : location.decoded_bytes;
  }
};

// Takes the shortcuts for small chunks on this worker, and returns the files that are left.
std::vector<FileRequests> ReadInline(ReadJob& job, std::vector<FileRequests> files);

// Takes over the small files that the backend's cache lacks: they are brought there together, and
// then read. Returns the other files. `files` must be sorted by field.
std::vector<FileRequests> PreloadIfCold(const std::shared_ptr<ReadJob>& job,
                                        std::vector<FileRequests> files);

// Opens the file, locates its chunks, and sends each on its route.
void ReadFile(std::shared_ptr<ReadJob> job, FileRequests file);

// The memory that a load takes.
int64_t LoadBytes(const Field& field, const ChunkLoad& load);

// Reads and decodes, and ends each load. Neighbours in the file are read together.
void LoadChunks(const std::shared_ptr<const JobFile>& file, std::vector<ChunkLoad> loads);

// The same for a subset of a divisible chunk, of which it reads only the blocks under that.
void LoadBlocks(std::shared_ptr<const JobFile> file, ChunkLoad load);

// Hands a load's result to the sink or the cache. The buffer is in the stored byte order, and empty
// if the load has `memory`.
void EndLoad(const JobFile& file, const ChunkLoad& load, absl::StatusOr<Buffer> buffer);

// True if it has ended the load, because nobody wants it any more.
bool EndIfCancelled(const JobFile& file, const ChunkLoad& load);

}  // namespace chunkfeed::server
