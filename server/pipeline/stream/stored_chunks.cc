#include "server/pipeline/stream/stored_chunks.h"

#include <algorithm>

#include "server/pipeline/gather/gather.h"
#include "server/runtime/countdown.h"

namespace chunkfeed::server {
namespace {

int64_t ElementsIn(const Axes& axes) {
  int64_t elements = 1;
  for (const Axis& axis : axes) elements *= axis.count;
  return elements;
}

class StoredChunkSink final : public ChunkSink,
                              public std::enable_shared_from_this<StoredChunkSink> {
 public:
  using Finished = absl::AnyInvocable<void(absl::StatusOr<StoredChunks>)>;

  StoredChunkSink(std::shared_ptr<StreamContext> context, std::vector<StoredGather> gathers,
                  std::vector<int64_t> rows, Finished finished)
      : context_(std::move(context)),
        gathers_(std::move(gathers)),
        rows_(std::move(rows)),
        parts_([this, finished = std::move(finished)](const absl::Status& status) mutable {
          status.ok() ? finished(Result()) : finished(status);
        }) {}

  void Read() {
    int64_t bytes = 0;
    std::vector<ChunkRequest> requests;
    for (const StoredGather& gather : gathers_) {
      const size_t field = gather.plan.mapping.field;
      for (const ChunkAccess& access : gather.plan.accesses) {
        int64_t elements = 0;
        ForEachRowBox(gather.plan, access, NoStrides(gather),
                      [&](int64_t, const Axes& axes, Start) { elements += ElementsIn(axes); });
        const int64_t room = StoredChunkRoom(elements * gather.plan.item_bytes);
        requests.push_back({.field = field,
                            .chunk = access.chunk,
                            .tag = wanted_.size(),
                            .work = room,
                            .last_use = access.last_use,
                            .interest = Interest::kWhole});
        wanted_.push_back({gather, access, {std::exchange(bytes, bytes + room), room}});
      }
    }
    auto read = [self = shared_from_this(), requests = std::move(requests)](
                    absl::StatusOr<std::vector<Buffer>> buffers) mutable {
      if (!buffers.ok()) return self->parts_.End(buffers.status());
      self->buffer_ = std::move(buffers->front());
      self->context_->reader().Read(std::move(requests), self);
    };
    context_->engine.memory.Take({bytes}, Priority::kDemand, std::move(read));
  }

  absl::StatusOr<Route> RouteOf(const ChunkRequest& request,
                                const ChunkLocation& location) override {
    Wanted& wanted = wanted_[request.tag];
    const CodecChain& codecs = context_->field(request.field).CodecsOf(location);
    const ByteRange& stored = location.first;
    if (codecs.empty() || !codecs.has_specs() || location.big_endian || location.crc ||
        location.runs != 1 || stored.bytes == 0 || stored.bytes > wanted.room.bytes)
      return Route{.kind = Route::Kind::kBuffer};
    const MutableBytes bytes = RoomOf(wanted).first(stored.bytes);
    const auto kept = location.codecs ? location.codecs
                                      : std::shared_ptr<const CodecChain>(context_->plan, &codecs);
    ForEachRowBox(wanted.gather.plan, wanted.access, location.strides,
                  [&](int64_t row, const Axes& axes, Start start) {
                    Add(wanted, row, start.to, bytes,
                        {nullptr, kept, location.decoded_bytes, start.from, axes});
                  });
    return Route{.kind = Route::Kind::kExtents, .extents = {{stored.offset, bytes}}};
  }

  // Each box's elements go end to end.
  absl::Status Take(const ChunkRequest& request, const ChunkView& chunk) override {
    Wanted& wanted = wanted_[request.tag];
    const int64_t item_bytes = wanted.gather.plan.item_bytes;
    MutableBytes rest = RoomOf(wanted);
    const auto pack = [&](int64_t row, const Axes& axes, Start start) {
      Axes packing = axes;
      Axes unpacking = axes;
      int64_t bytes = item_bytes;
      for (size_t i = axes.size(); i-- > 0; bytes *= axes[i].count)
        packing[i].to = unpacking[i].from = bytes;
      Mover(packing, item_bytes)
          .Move(chunk.bytes.data(), rest.data(), std::array{Start{start.from, 0}});
      Add(wanted, row, start.to, rest.first(bytes),
          {nullptr, nullptr, bytes, 0, Simplified(unpacking)});
      rest = rest.subspan(bytes);
    };
    ForEachRowBox(wanted.gather.plan, wanted.access, chunk.strides, pack);
    return absl::OkStatus();
  }

  absl::Status TakeMissing(const ChunkRequest& request, bool no_file) override {
    Wanted& wanted = wanted_[request.tag];
    CF_ASSIGN_OR_RETURN(const Bytes fill,
                        context_->field(request.field).FillOf(request.chunk, no_file));
    const MutableBytes bytes = RoomOf(wanted).first(fill.size());
    std::ranges::copy(fill, bytes.begin());
    ForEachRowBox(wanted.gather.plan, wanted.access, NoStrides(wanted.gather),
                  [&](int64_t row, const Axes& axes, Start start) {
                    Add(wanted, row, start.to, bytes,
                        {nullptr, nullptr, std::ssize(fill), 0, axes});
                  });
    return absl::OkStatus();
  }

  void Fail(const ChunkRequest& request, const absl::Status& status, bool /*whole_file*/) override {
    parts_.Add();
    parts_.End(context_->Blame(request.field, request.chunk, status));
  }
  void Done() override { parts_.End(); }
  ChunkCache::PinSet& pins() override { return context_->pins; }
  bool cancelled() const override { return context_->cancelled(); }

 private:
  // Only its own request touches it.
  struct Wanted {
    const StoredGather& gather;
    const ChunkAccess& access;
    ByteRange room;  // in the buffer
    std::vector<StoredChunk> boxes;
  };

  static Shape NoStrides(const StoredGather& gather) {
    Shape strides(gather.plan.mapping.strides.size(), 0);
    return strides;
  }

  MutableBytes RoomOf(const Wanted& wanted) const {
    return buffer_.bytes().subspan(wanted.room.offset, wanted.room.bytes);
  }

  // It fills in the encoding's field.
  void Add(Wanted& wanted, int64_t row, int64_t offset, Bytes bytes, StoredEncoding encoding) {
    encoding.field = &context_->field(wanted.gather.plan.mapping.field);
    wanted.boxes.push_back({std::move(encoding), wanted.gather.output, rows_[row],
                            wanted.gather.tile_offset + offset, wanted.access.chunk, bytes});
  }

  StoredChunks Result() {
    StoredChunks result = {context_->plan, std::move(buffer_)};
    for (Wanted& wanted : wanted_)
      std::ranges::move(wanted.boxes, std::back_inserter(result.chunks));
    std::ranges::stable_sort(result.chunks, {}, &StoredChunk::row);
    return result;
  }

  const std::shared_ptr<StreamContext> context_;  // first, since it keeps the engine alive
  const std::vector<StoredGather> gathers_;
  const std::vector<int64_t> rows_;
  std::vector<Wanted> wanted_;  // by ChunkRequest::tag
  Buffer buffer_;
  Countdown parts_;
};

}  // namespace

void ReadStoredChunks(std::shared_ptr<StreamContext> context, std::vector<StoredGather> gathers,
                      std::vector<int64_t> rows,
                      absl::AnyInvocable<void(absl::StatusOr<StoredChunks>)> done) {
  std::make_shared<StoredChunkSink>(std::move(context), std::move(gathers), std::move(rows),
                                    std::move(done))
      ->Read();
}

}  // namespace chunkfeed::server
