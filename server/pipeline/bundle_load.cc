#include "server/pipeline/bundle_load.h"

#include <numeric>

#include "common/hash.h"

namespace chunkfeed::server {
namespace {

// Fills one chunk, a slice at a time, and publishes it when the last task lets go.
class Build : public std::enable_shared_from_this<Build> {
 public:
  Build(std::shared_ptr<StreamContext> context, const ChunkCache::Key& key)
      : context_(std::move(context)),
        bundle_(*context_->bundle),
        key_(key),
        claimant_(std::make_shared<ChunkCache::Claimant>()) {
    const ChunkBox box = bundle_.field.BoxOf(key.number);
    first_row_ = box.begin[0];
    rows_ = box.end[0] - first_row_;
    context_->engine.cache.Open(*claimant_);
  }

  ~Build() {
    Engine& engine = context_->engine;
    engine.cache.Close(*claimant_, /*keep=*/false);
    if (abandoned_) return;
    absl::StatusOr<ChunkRef> chunk =
        std::make_shared<const Chunk>(Chunk{std::move(buffer_), {bundle_.record_bytes(), 1}});
    if (!status_.ok()) chunk = status_;
    engine.cache.Publish(key_, std::exchange(chunk, nullptr));
    engine.memory.EvictForWaiters();
  }

  void Start() {
    const int64_t bytes = rows_ * bundle_.record_bytes();
    context_->engine.bundles.Take(
        MemoryPool::Charge(bytes) + MemoryPool::Charge(SliceRows() * bundle_.record_bytes()),
        [self = shared_from_this(), bytes](Quota::Permit permit) {
          Engine& engine = self->context_->engine;
          self->permit_ = std::move(permit);
          self->abandoned_ = self->context_->cancelled() && engine.cache.Abandon(self->key_);
          if (self->abandoned_) return;
          engine.memory.Take({bytes, self->SliceRows() * self->bundle_.record_bytes()},
                             [self](absl::StatusOr<std::vector<Buffer>> buffers) {
                               self->status_ = buffers.status();
                               if (!buffers.ok()) return;
                               self->buffer_ = std::move(buffers->front());
                               self->columns_ = std::move(buffers->back());
                               self->FillFrom(0);
                             });
        });
  }

 private:
  int64_t SliceRows() const {
    return std::clamp<int64_t>(Bundle::kSliceBytes / bundle_.record_bytes(), 1, rows_);
  }

  // The first slice loads the fields' chunks, all at once. The rest find them claimed.
  void FillFrom(int64_t row) {
    std::vector<int64_t> samples(std::min(rows_ - row, SliceRows()));
    std::iota(samples.begin(), samples.end(), first_row_ + row);
    const Samples listed(samples);
    std::vector<Part> parts;
    for (size_t i = 0; i < bundle_.offsets.size(); ++i) {
      if (!bundle_.has(i)) continue;
      const Source source = {context_->field(i), bundle_.row_views[i], {&bundle_.every_row, 1}};
      const int64_t item_bytes = source.field.type.bytes;
      const Target target =
          WholeTarget(i, source.view, item_bytes, bundle_.offsets[i] * std::ssize(samples),
                      source.view.elements() * item_bytes);
      parts.push_back(
          PlanPart(source, target, listed, columns_.bytes().data(), [](int64_t) { return 0; }));
    }
    auto done = [self = shared_from_this(), row,
                 next = row + std::ssize(samples)](const auto& result) {
      self->status_ = result.status();
      if (!result.ok()) return;
      auto go_on = [self, row, next] {
        const Clock::time_point start = Clock::now();
        const int64_t bytes = self->bundle_.record_bytes();
        self->bundle_.Weave(self->columns_.bytes().data(),
                            self->buffer_.bytes().subspan(row * bytes, (next - row) * bytes));
        self->context_->decode_seconds += SecondsSince(start);
        if (next < self->rows_)
          self->context_->engine.workers.Post([self, next] { self->FillFrom(next); },
                                              ThreadPool::Urgency::kLater);
      };
      self->context_->engine.workers.Run(go_on);
    };
    Assembly::Start(context_, std::move(parts), std::move(done), claimant_);
  }

  const std::shared_ptr<StreamContext> context_;
  const Bundle& bundle_;
  const ChunkCache::Key key_;
  // Its own, so that the fields' chunks go as soon as it is done.
  const std::shared_ptr<ChunkCache::Claimant> claimant_;
  int64_t first_row_;
  int64_t rows_;
  Quota::Permit permit_;
  Buffer buffer_;
  Buffer columns_;  // one slice, field after field
  absl::Status status_;
  bool abandoned_ = false;
};

// Learns the versions of the files behind a chunk, which other streams can then share, and
// asks for it when the last task lets go.
class Survey {
 public:
  Survey(std::shared_ptr<Assembly> assembly, const Part& part, const Visit& visit)
      : assembly_(std::move(assembly)), part_(part), visit_(visit) {}

  ~Survey() {
    if (failed_) return;
    ThreadPool& workers = assembly_->context().engine.workers;
    workers.Post([assembly = std::move(assembly_), &part = part_, &visit = visit_,
                  version = version_.load()] {
      StreamContext& context = assembly->context();
      const ChunkCache::Key key = {context.bundle->field.identity + context.key_salt, version,
                                   visit.chunk};
      if (assembly->Want(part, visit, key))
        std::make_shared<Build>(context.shared_from_this(), key)->Start();
    });
  }

  static void Look(const std::shared_ptr<Survey>& survey, size_t index, int64_t chunk) {
    StreamContext& context = survey->assembly_->context();
    context.engine.files.Take(1, [survey, &context, index, chunk](Quota::Permit permit) {
      const Field& field = context.field(index);
      const int64_t number = field.store->FileOf(chunk);
      auto opened = [survey, index, chunk, number,
                     permit = std::move(permit)](const absl::StatusOr<std::optional<File>>& file) {
        if (file.ok()) {
          survey->version_ +=
              Extend(Extend(Extend(0, index), number),
                     file->has_value() ? survey->assembly_->context().VersionOf(index, **file) : 0);
        } else {
          survey->failed_ = true;
          survey->assembly_->Fail(index, chunk, file.status());
        }
      };
      context.OpenFile(index, number, std::move(opened));
    });
  }

 private:
  std::shared_ptr<Assembly> assembly_;
  const Part& part_;
  const Visit& visit_;
  std::atomic<uint64_t> version_ = 0;
  std::atomic<bool> failed_ = false;
};

}  // namespace

void FetchBundle(std::shared_ptr<Assembly> assembly, const Part& part, const Visit& visit) {
  const StreamContext& context = assembly->context();
  const ChunkBox box = context.bundle->field.BoxOf(visit.chunk);
  const auto survey = std::make_shared<Survey>(std::move(assembly), part, visit);
  for (size_t i = 0; i < context.bundle->offsets.size(); ++i) {
    if (!context.bundle->has(i)) continue;
    const Field& field = context.field(i);
    int64_t last_file = -1;
    const int64_t last = field.CellAt(box.end[0] - 1).number;
    for (int64_t chunk = field.CellAt(box.begin[0]).number; chunk <= last; ++chunk) {
      const int64_t file = field.store->FileOf(chunk);
      if (std::exchange(last_file, file) != file) Survey::Look(survey, i, chunk);
    }
  }
}

}  // namespace chunkfeed::server
