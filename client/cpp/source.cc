#include "client/cpp/source.h"

#include <algorithm>

#include "client/cpp/locations.h"
#include "client/cpp/request.h"
#include "common/size.h"

namespace chunkfeed::client {
namespace {

// Smaller batches are faster in frames, where many share one piece of the daemon's work.
constexpr int64_t kLeastSharedBytes = 192 * kKiB;

}  // namespace

absl::StatusOr<std::unique_ptr<Source>> Source::Open(const Location& dataset,
                                                     const LoaderOptions& options) {
  std::unique_ptr<Source> source(new Source(options));
  v1::Sampling& sampling = source->sampling_;
  CF_ASSIGN_OR_RETURN(sampling, SamplingOf(options));
  CF_RETURN_IF_ERROR(CheckDevice(options.device));
  CF_ASSIGN_OR_RETURN(*sampling.mutable_dataset(), Resolve(dataset, options.server));
  CF_ASSIGN_OR_RETURN(source->connection_, Connection::Open(options.server));
  CF_ASSIGN_OR_RETURN(source->schema_, source->connection_->Prepare(sampling));
  CF_RETURN_IF_ERROR(Layout::Of(source->schema_, 1).status());
  return source;
}

absl::StatusOr<std::unique_ptr<Receiver>> Source::Stream(v1::StreamRequest::Start start,
                                                         const EpochIndices* indices,
                                                         const Steps& steps) {
  // A launcher may name the job after the loader is made. Its ranks then meet at one daemon.
  if (connection_ != nullptr && connection_->is_of_another_job()) Disconnect();
  if (last_epoch_ && start.position() == 0 && !start.has_unchanged_since_ns())
    epoch_step_ = start.epoch() == *last_epoch_ && !early_start_.empty() ? 0 : 1;
  last_epoch_ = start.epoch();
  std::unique_ptr<Receiver> early = std::move(early_);
  if (std::exchange(early_start_, "") == start.SerializeAsString() && early != nullptr &&
      early->Begin().ok())
    return early;
  early.reset();
  return NewStream(std::move(start), indices, steps);
}

void Source::StartEarly(v1::StreamRequest::Start current,
                        std::shared_ptr<const EpochIndices> indices, const Steps& whole_epoch,
                        int64_t batches) {
  if (early_start_.empty()) {
    current.set_epoch(current.epoch() + epoch_step_);
    current.clear_position();
    current.clear_unchanged_since_ns();
    early_start_ = current.SerializeAsString();
    early_indices_ = std::move(indices);
    current.set_early(true);
    early_ = NewStream(std::move(current), early_indices_.get(), whole_epoch).value_or(nullptr);
  }
  if (early_ != nullptr && !early_->Allow(batches).ok()) early_.reset();
}

absl::StatusOr<std::unique_ptr<Receiver>> Source::NewStream(v1::StreamRequest::Start start,
                                                            const EpochIndices* indices,
                                                            const Steps& steps) {
  if (connection_ == nullptr) {
    CF_ASSIGN_OR_RETURN(connection_, Connection::Open(options_.server));
  }
  CF_ASSIGN_OR_RETURN(Layout layout, Layout::Of(schema_, steps.RowsIn(0)));
  // Each GPU slot costs allocations that stall the device, so there are fewer. A ragged
  // batch may be far larger than the first file suggests.
  const int64_t most = schema_.ragged() ? 4 : options_.device == "cpu" ? 1024 : 64;
  const int64_t prefetch = std::min<int64_t>(
      options_.prefetch.value_or(std::clamp<int64_t>(32 * kMiB / layout.slot_bytes, 2, most)),
      INT32_MAX);
  if (slots_ == nullptr || slots_->slot_bytes() < layout.slot_bytes) {
    CF_RETURN_IF_ERROR(MakePool(layout.slot_bytes, prefetch));
  }
  *start.mutable_sampling() = sampling_;
  if (slots_->link() != nullptr) {
    v1::StreamRequest::SharedMemory& shared = *start.mutable_shared_memory();
    shared.set_link_key(slots_->link()->key());
    for (const Layout::Array& array : layout.arrays) shared.add_array_offsets(array.offset);
  }
  return std::make_unique<Receiver>(
      connection_->Stream(start,
                          indices == nullptr ? std::span<const int64_t>() : indices->samples),
      Receiver::Plan{NameOf(sampling_.dataset()), schema_, steps,
                     std::make_shared<const Layout>(std::move(layout)), slots_, prefetch,
                     start.early()});
}

absl::Status Source::MakePool(int64_t slot_bytes, int64_t prefetch) {
  if (slot_maker_ == nullptr) {
    CF_ASSIGN_OR_RETURN(slot_maker_, SlotMakerFor(options_.device));
  }
  std::shared_ptr<MemoryLink> link;
  // Shared slots are all made when their credit is given, so there must be few enough.
  if (slot_bytes >= kLeastSharedBytes && prefetch <= 1024 && !schema_.ragged()) {
    CF_ASSIGN_OR_RETURN(link, connection_->OpenMemoryLink());
  }
  slots_ = std::make_shared<SlotPool>(slot_maker_, slot_bytes, prefetch + 2, std::move(link));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> Source::Files() const {
  CF_ASSIGN_OR_RETURN(const std::unique_ptr<Connection> connection,
                      Connection::Open(options_.server));
  std::vector<std::string> files;
  bool same = true;
  CF_RETURN_IF_ERROR(connection->Files(sampling_.dataset(), [&](v1::FilesResponse& some) {
    same = same && some.files_hash() == schema_.files_hash();
    std::ranges::move(*some.mutable_paths(), std::back_inserter(files));
  }));
  if (same) return files;
  return Unusable("{}: its files have changed since it was opened", NameOf(sampling_.dataset()));
}

void Source::Disconnect() {
  early_.reset();
  slots_.reset();
  connection_.reset();
}

}  // namespace chunkfeed::client
