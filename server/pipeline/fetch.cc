#include "server/pipeline/fetch.h"

#include <algorithm>

#include "server/pipeline/chunk_load.h"
#include "server/pipeline/gather.h"
#include "server/pipeline/open_file.h"

namespace chunkfeed::server {
namespace {

class FileFetch : public std::enable_shared_from_this<FileFetch> {
 public:
  FileFetch(std::shared_ptr<Assembly> assembly, FileVisits visits)
      : assembly_(std::move(assembly)),
        context_(assembly_->context()),
        engine_(context_.engine),
        part_(*visits.part),
        field_(context_.field(part_.field)),
        visits_(std::move(visits)) {}

  void Open(Quota::Permit permit) {
    if (context_.cancelled()) return FailAll(absl::CancelledError());
    permit_ = std::move(permit);
    auto opened = [self = shared_from_this()](absl::StatusOr<std::optional<File>> file) mutable {
      ThreadPool& workers = self->engine_.workers;
      workers.Run([self = std::move(self), file = std::move(file)]() mutable {
        self->FailAll(file.ok() ? self->Opened(*std::move(file)) : file.status());
      });
    };
    engine_.reader->Open(*field_.folder, field_.store->PathOf(visits_.file),
                         context_.sampling.dataset.opened_ns, std::move(opened));
  }

 private:
  absl::Status Opened(std::optional<File> file) {
    if (!file) {
      if (field_.fill.empty()) return NotFound("the file is gone");
      for (const Visit* visit : visits_.visits) FillMissing(*visit);
      return absl::OkStatus();
    }
    file_ = std::make_shared<OpenFile>(
        OpenFile{assembly_, part_, std::move(permit_), *std::move(file)});
    CF_ASSIGN_OR_RETURN(const ByteRange index, field_.store->IndexOf(file_->file.stamp()));
    if (index.bytes == 0) {
      Route({});
    } else if (field_.shared_index_bytes == 0) {
      ReadOwnIndex(index);
    } else {
      WantSharedIndex(index);
    }
    return absl::OkStatus();
  }

  void ReadOwnIndex(ByteRange range) {
    own_index_.resize(range.bytes);
    file_->Read({{range.offset, own_index_}}, [self = shared_from_this()](absl::Status status) {
      if (status.ok()) status = self->field_.store->CheckIndex(self->own_index_);
      status.ok() ? self->Route(self->own_index_) : self->FailAll(status);
    });
  }

  // It is cached like a chunk, under a negative number. A shuffle may return to it at any time.
  void WantSharedIndex(ByteRange range) {
    const int64_t number = -1 - visits_.file;
    const Moment last_use = {
        context_.sequential ? visits_.visits.back()->last_use.position + 1 : INT64_MAX, INT64_MAX};
    auto ready = [self = shared_from_this()](const absl::StatusOr<ChunkRef>& index) {
      index.ok() ? self->Route((*index)->buffer.bytes()) : self->FailAll(index.status());
    };
    if (engine_.cache.Want(context_.claimant, {part_.field, number}, file_->KeyOf(number), last_use,
                           std::move(ready))) {
      LoadIndex(file_, number, range);
    }
  }

  // Chooses each visit's way. It waits for nothing, since its caller holds the index.
  void Route(Bytes index) {
    // The page cache already keeps uncompressed data, but only this cache can lend it.
    const bool worth_caching =
        field_.codecs.empty() ? part_.may_borrow && context_.keeps_plain && context_.fits_cache()
                              : context_.fits_cache() || context_.IsShared();
    std::vector<Extent> extents;
    std::vector<ChunkLoad> loads;
    for (const Visit* visit : visits_.visits) {
      absl::StatusOr<Placement> placement =
          field_.store->Locate(visit->chunk, file_->file.stamp(), index);
      // A scalar is served as one row.
      if (placement.ok() && placement->strides.empty()) placement->strides = {field_.type.bytes};
      if (!placement.ok()) {
        assembly_->Fail(part_, *visit, placement.status());
      } else if (placement->missing) {
        FillMissing(*visit);
      } else if (!worth_caching && ReadsIntoPlace(*placement)) {
        AppendExtents(part_, *visit, placement->first.offset, placement->strides, extents);
        read_in_place_.push_back(visit);
        big_endian_ = placement->big_endian;
      } else {
        std::byte* destination = worth_caching
                                     ? nullptr
                                     : WholeChunkDestination(part_, *visit, placement->strides,
                                                             placement->decoded_bytes);
        ChunkLoad load = {visit, *std::move(placement), destination};
        if (NeedsLoading(load)) loads.push_back(std::move(load));
      }
    }
    if (!read_in_place_.empty()) ReadIntoPlace(std::move(extents));
    LoadChunks(file_, std::move(loads));
  }

  bool ReadsIntoPlace(const Placement& placement) const {
    // In a folder, each file has a memory order of its own.
    const bool plain = field_.plain() && std::ranges::is_sorted(placement.strides, std::greater());
    return plain && (context_.sequential || !SamplesShareChunks(field_) ||
                     MemoryPool::Charge(placement.decoded_bytes) > engine_.loads.limit());
  }

  void ReadIntoPlace(std::vector<Extent> extents) {
    file_->Read(std::move(extents), [self = shared_from_this()](const absl::Status& status) {
      for (const Visit* visit : self->read_in_place_) {
        if (!status.ok()) return self->assembly_->Fail(self->part_, *visit, status);
        if (self->big_endian_) SwapGathered(self->part_, *visit, self->field_.type.word_bytes());
        self->assembly_->Finish();
      }
    });
  }

  // False if the visit has been dealt with, or waits for another's load.
  bool NeedsLoading(const ChunkLoad& load) {
    const Visit& visit = *load.visit;
    if (const absl::Status fits = engine_.CheckLoad(LoadBytes(field_, load)); !fits.ok()) {
      const int64_t stored = load.placement.stored_bytes();
      const bool absurd = stored > 2 * field_.codecs.StoredBound(load.placement.decoded_bytes);
      assembly_->Fail(part_, visit,
                      absurd ? Damaged("it has {} bytes, far too many for a chunk of {}", stored,
                                       load.placement.decoded_bytes)
                             : fits);
      return false;
    }
    context_.NoteNeeded(part_.field, visit.chunk);
    if (load.destination != nullptr) return true;
    auto ready = [assembly = assembly_, &part = part_,
                  &visit](const absl::StatusOr<ChunkRef>& chunk) {
      chunk.ok() ? assembly->FinishFrom(part, visit, *chunk)
                 : assembly->Fail(part, visit, chunk.status());
    };
    return engine_.cache.Want(context_.claimant, {part_.field, visit.chunk},
                              file_->KeyOf(visit.chunk), visit.last_use, std::move(ready));
  }

  void FillMissing(const Visit& visit) {
    Fill(part_, visit, field_.fill);
    assembly_->Finish();
  }

  // The first failure is the one reported, so one stands for all.
  void FailAll(const absl::Status& status) {
    if (!status.ok()) assembly_->Fail(part_, *visits_.visits[0], status);
  }

  const std::shared_ptr<Assembly> assembly_;  // first, since it keeps the others alive
  StreamContext& context_;
  Engine& engine_;
  const Part& part_;
  const Field& field_;
  const FileVisits visits_;
  Quota::Permit permit_;  // until the file is open
  std::shared_ptr<const OpenFile> file_;
  std::vector<std::byte> own_index_;
  absl::InlinedVector<const Visit*, 1> read_in_place_;
  bool big_endian_ = false;
};

}  // namespace

void Fetch(std::shared_ptr<Assembly> assembly, FileVisits visits) {
  Quota& files = assembly->context().engine.files;
  files.Take(1, [fetch = std::make_shared<FileFetch>(std::move(assembly), std::move(visits))](
                    Quota::Permit permit) { fetch->Open(std::move(permit)); });
}

}  // namespace chunkfeed::server
