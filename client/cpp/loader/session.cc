#include "client/cpp/loader/session.h"

#include <algorithm>

#include "client/cpp/base/warning_queue.h"
#include "client/cpp/memory/cuda_buffer.h"
#include "client/cpp/rpc/ask_any.h"
#include "client/cpp/rpc/locations.h"
#include "client/cpp/rpc/request.h"
#include "client/cpp/rpc/segments.h"
#include "client/cpp/rpc/server_settings.h"
#include "common/size.h"

namespace chunkfeed::client {
namespace {

// Smaller batches are faster in frames, where many share one fragment.
constexpr int64_t kLeastSharedBytes = 192 * kKiB;

// One that has joined since goes by the others' clocks.
int64_t UnchangedSince(const DataVersion& data_version, const Address& address) {
  if (const auto own = data_version.opened_ns.find(address); own != data_version.opened_ns.end())
    return own->second;
  return std::ranges::min_element(data_version.opened_ns, {},
                                  [](const auto& each) { return each.second; })
      ->second;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Session>> Session::Open(const Location& dataset,
                                                       const LoaderOptions& options,
                                                       Purpose purpose, GpuAllocator allocator,
                                                       const Snapshots& snapshots) {
  std::unique_ptr<Session> session(new Session(options, std::move(allocator)));
  v1::Sampling& sampling = session->sampling_;
  CF_RETURN_IF_ERROR(CheckDevice(options.device));
  CF_ASSIGN_OR_RETURN(sampling, SamplingOf(dataset, options));
  if (purpose == Purpose::kLookUp) {
    sampling.clear_epoch_size();
    sampling.clear_weights();
    sampling.clear_flip();
  }
  // So that the daemon checks them now. Each stream then names its own.
  if (const Origins* origins =
          options.indices ? std::get_if<Origins>(&*options.indices) : nullptr) {
    CF_RETURN_IF_ERROR(CheckOrigins(*origins));
    CF_RETURN_IF_ERROR(SetOrigins(*origins, sampling));
  }
  CF_ASSIGN_OR_RETURN(session->server_, Settle(options.server));
  session->grpc_use_.emplace();
  const auto warn = [own = session.get()](const std::string& message) { own->Warn(message); };
  const auto connect = [&](const Snapshots& pinned) -> absl::Status {
    for (const v1::Schema::Snapshot& snapshot : pinned)
      (*sampling.mutable_dataset()->mutable_snapshots())[snapshot.repository()] = snapshot.id();
    CF_ASSIGN_OR_RETURN(session->endpoints_,
                        options.server.address.empty()
                            ? OpenPrivateDaemon(session->server_, sampling)
                            : OpenDaemonPool(session->server_, sampling, warn));
    session->schema_ = session->endpoints_->schema();
    return absl::OkStatus();
  };
  CF_RETURN_IF_ERROR(connect(snapshots));
  // From now on every call names the snapshots, so that a commit changes nothing.
  const Snapshots found = snapshots.empty() ? session->schema_.snapshots() : snapshots;
  if (snapshots.empty() && !found.empty()) CF_RETURN_IF_ERROR(connect(found));
  *session->schema_.mutable_snapshots() = found;
  CF_RETURN_IF_ERROR(Layout::Of(session->schema_, 1).status());
  sampling.clear_at_origins();
  session->warnings_.assign(session->schema_.warnings().begin(), session->schema_.warnings().end());
  CF_RETURN_IF_ERROR(session->OpenDecoding());
  return session;
}

absl::Status Session::OpenDecoding() {
  decoded_on_.assign(schema_.arrays_size(), DecodedOn::kDaemon);
  if (options_.decode == Decode::kDaemon || schema_.stored_arrays().empty())
    return absl::OkStatus();
  CF_ASSIGN_OR_RETURN(decoding_,
                      ClientDecoding::Open(schema_, options_.device != "cpu", warnings_));
  for (const v1::Schema::StoredArray& stored : schema_.stored_arrays())
    decoded_on_[stored.array()] = decoding_->PlaceOf(stored);
  return absl::OkStatus();
}

absl::Status Session::OpenDevice() {
  CF_ASSIGN_OR_RETURN(gpu_, OpenGpu(options_.device));
  if (decoding_ != nullptr) decoding_->Start(gpu_);
  buffer_maker_ = gpu_ == nullptr ? NewHostBuffer : CudaBufferMaker(gpu_, allocator_ == nullptr);
  return absl::OkStatus();
}

int64_t Session::EpochLength(const EpochIndices* indices) const {
  if (sampling_.has_epoch_size()) return sampling_.epoch_size();
  return indices == nullptr ? schema_.samples() : indices->size();
}

void Session::FlushWarnings() {
  daemons().FlushWarnings();
  if (decoding_ == nullptr) return;
  for (const std::string& warning : decoding_->TakeWarnings()) Warn(warning);
}

void Session::Warn(const std::string& message) const {
  if (options_.on_warning) return options_.on_warning(message);
  PrintWarning(message);
}

absl::StatusOr<std::unique_ptr<Receiver>> Session::Stream(v1::StreamRequest::Start start,
                                                          const DataVersion& data_version,
                                                          const EpochIndices* indices,
                                                          const Steps& steps) {
  const bool is_new = data_version.opened_ns.empty();
  if (last_epoch_ && start.position() == 0 && is_new)
    repeats_epoch_ = start.epoch() == *last_epoch_ && !early_start_.empty();
  last_epoch_ = start.epoch();
  if (buffers_ != nullptr) buffers_->StartPass();
  std::unique_ptr<Receiver> early = std::move(early_);
  const bool foreseen = std::exchange(early_start_, "") == start.SerializeAsString() && is_new;
  CF_ASSIGN_OR_RETURN(const Assignment assignment, endpoints_->Assign());
  if (data_version.content_hash && assignment.content_hash &&
      data_version.content_hash != assignment.content_hash)
    return Unusable("{}: it was changed on all the daemons during the epoch",
                    NameOf(sampling_.dataset()));
  if (foreseen && early != nullptr && early->assignment_version() == assignment.version &&
      early->Begin().ok())
    return early;
  early.reset();
  return NewStream(std::move(start), assignment, data_version, indices, steps);
}

void Session::StartEarly(v1::StreamRequest::Start current,
                         std::shared_ptr<const EpochIndices> indices, const Steps& whole_epoch,
                         int64_t batches) {
  if (early_start_.empty()) {
    current.set_epoch(current.epoch() + (repeats_epoch_ ? 0 : 1));
    current.clear_position();
    early_start_ = current.SerializeAsString();
    early_indices_ = std::move(indices);
    current.set_early(true);
    const absl::StatusOr<Assignment> assignment = endpoints_->Assign();
    if (!assignment.ok()) return;
    early_ = NewStream(std::move(current), *assignment, {}, early_indices_.get(), whole_epoch)
                 .value_or(nullptr);
  }
  if (early_ != nullptr && !early_->Allow(batches).ok()) early_.reset();
}

int64_t Session::PrefetchFor(const Layout& layout) const {
  // Each GPU buffer costs allocations that stall the device, so there are fewer. A ragged
  // batch may be far larger than the first file suggests.
  const int64_t most = schema_.ragged() ? 4 : options_.device == "cpu" ? 1024 : 64;
  // Enough for each of the daemon's threads to have a few fragments under way. A daemon that waits
  // for requests reads on past the credit, and has to copy all that it reads so.
  const bool by_request = schema_.daemon().reads_by_request();
  const int64_t bytes = std::clamp<int64_t>(schema_.daemon().threads() * 4 * kMiB,
                                            (by_request ? 128 : 32) * kMiB, 512 * kMiB);
  const bool one_will_do = layout.buffer_bytes > 512 * kMiB && !by_request;
  const int64_t least = one_will_do ? 1 : 2;
  return std::min<int64_t>(
      options_.prefetch.value_or(std::clamp(bytes / layout.buffer_bytes, least, most)), INT32_MAX);
}

absl::StatusOr<std::unique_ptr<Receiver>> Session::NewStream(v1::StreamRequest::Start start,
                                                             const Assignment& assignment,
                                                             const DataVersion& data_version,
                                                             const EpochIndices* indices,
                                                             const Steps& steps) {
  CF_ASSIGN_OR_RETURN(Layout layout, Layout::Of(schema_, steps.RowsIn(0)));
  const int64_t prefetch = PrefetchFor(layout);
  CF_RETURN_IF_ERROR(ProvidePool(assignment, layout.buffer_bytes, prefetch, steps.count()));
  *start.mutable_sampling() = sampling_;
  if (indices != nullptr && !indices->origins.empty())
    CF_RETURN_IF_ERROR(SetOrigins(indices->origins, *start.mutable_sampling()));
  // Even a lone daemon may come back with another root, or be another behind the same address.
  const bool hashes_content = !server_.address.empty();
  start.mutable_sampling()->set_hash_content(hashes_content);
  if (buffers_->link() != nullptr) {
    v1::StreamRequest::SharedMemory& shared = *start.mutable_shared_memory();
    shared.set_link_key(buffers_->link()->key());
    for (size_t i = 0; !schema_.ragged() && i < layout.arrays.size(); ++i)
      shared.add_array_offsets(layout.arrays[i].offset);
  }
  for (int i = 0; decoding_ != nullptr && i < schema_.stored_arrays_size(); ++i)
    start.add_send_stored(schema_.stored_arrays(i).array());
  std::vector<Receiver::DaemonCall> calls;
  for (const auto& [connection, share] : assignment.members) {
    start.set_share(share);
    if (!data_version.opened_ns.empty())
      start.set_unchanged_since_ns(UnchangedSince(data_version, connection->address()));
    const bool has_samples = indices != nullptr && indices->origins.empty();
    calls.push_back({connection->address(), connection,
                     connection->Stream(start, has_samples ? &indices->samples : nullptr)});
  }
  if (std::exchange(connections_version_, assignment.version) != assignment.version) {
    const Connection& first = *assignment.members[0].connection;
    connections_ = calls.size() > 1 || first.is_local()
                       ? nullptr
                       : std::make_shared<ConnectionSet>(server_, first.address());
  }
  const bool attaches_memory = gpu_ != nullptr && allocator_ != nullptr;
  return std::make_unique<Receiver>(
      std::move(calls),
      Receiver::Plan{
          NameOf(sampling_.dataset()),
          {schema_, steps, std::make_shared<const Layout>(std::move(layout)), buffers_,
           decoding_.get(), attaches_memory},
          prefetch,
          start.early(),
          assignment.is_lone,
          assignment.version,
          hashes_content,
          data_version.content_hash ? data_version.content_hash : assignment.content_hash,
          connections_,
          attaches_memory ? gpu_ : nullptr,
          attaches_memory ? allocator_ : nullptr});
}

// Only a lone daemon writes into the buffers itself, and its link ends with its connection.
absl::Status Session::ProvidePool(const Assignment& assignment, int64_t buffer_bytes,
                                  int64_t prefetch, int64_t steps) {
  const std::optional<uint64_t> version =
      assignment.is_lone ? std::optional(assignment.version) : std::nullopt;
  if (buffers_ != nullptr && buffers_->buffer_bytes() >= buffer_bytes && version == linked_version_)
    return absl::OkStatus();
  buffers_.reset();
  if (buffer_maker_ == nullptr) CF_RETURN_IF_ERROR(OpenDevice());
  std::shared_ptr<MemoryLink> link;
  // Shared buffers are all made when their credit is given, so there must be few enough.
  if (assignment.is_lone && decoding_ == nullptr &&
      (buffer_bytes >= kLeastSharedBytes || schema_.ragged()) && prefetch <= 1024) {
    const Connection& connection = *assignment.members[0].connection;
    const auto opened = connection.OpenMemoryLink();
    if (IsLoss(opened.status())) endpoints_->Lose(connection.address(), opened.status());
    CF_ASSIGN_OR_RETURN(link, absl::StatusOr(opened));
  }
  buffers_ =
      std::make_shared<BatchBufferPool>(buffer_maker_, buffer_bytes, prefetch + 2, std::move(link));
  linked_version_ = version;
  return buffers_->Reserve(gpu_ == nullptr ? 0 : std::min(prefetch, steps - 1) + 2);
}

absl::StatusOr<std::vector<std::string>> Session::Files() const {
  std::vector<std::string> files;
  const auto ask = [&](const Connection& connection) {
    files.clear();
    bool same = true;
    CF_RETURN_IF_ERROR(connection.Files(sampling_.dataset(), [&](v1::FilesResponse& some) {
      same = same && some.files_hash() == schema_.files_hash();
      std::ranges::move(*some.mutable_paths(), std::back_inserter(files));
    }));
    return same ? absl::OkStatus()
                : Unusable("{}: its files have changed since it was opened",
                           NameOf(sampling_.dataset()));
  };
  CF_RETURN_IF_ERROR(AskAny(server_, Patience::kUntilTimeout, ask));
  return files;
}

absl::StatusOr<v1::Schema> Session::SchemaWithGrids() const {
  v1::Sampling request = sampling_;
  request.set_describe_grids(true);
  v1::Schema schema;
  const auto ask = [&](const Connection& connection) -> absl::Status {
    CF_ASSIGN_OR_RETURN(schema, connection.Prepare(request));
    const std::string differences = SchemaDifferences(schema_, schema);
    if (!differences.empty()) {
      return Unusable("{}: it has changed since it was opened: {}", NameOf(request.dataset()),
                      differences);
    }
    return absl::OkStatus();
  };
  CF_RETURN_IF_ERROR(AskAny(server_, Patience::kUntilTimeout, ask));
  return schema;
}

void Session::Close() {
  early_.reset();
  buffers_.reset();
  decoding_.reset();
  connections_.reset();
  endpoints_.reset();
  grpc_use_.reset();
}

}  // namespace chunkfeed::client
