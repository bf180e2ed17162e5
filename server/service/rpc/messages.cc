#include "server/service/rpc/messages.h"

#include "common/text.h"
#include "server/pipeline/plan/stored_outputs.h"
#include "server/runtime/parallel_for.h"
#include "server/sampling/warnings.h"
#include "server/scan/content_hash.h"
#include "server/scan/ragged_axes.h"
#include "server/scan/verify.h"
#include "server/search/catalog.h"
#include "server/service/rpc/frames.h"
#include "server/service/rpc/sampling_options.h"

namespace chunkfeed::server {

namespace {

uint64_t FilesHash(const Dataset& dataset) {
  uint64_t hash = 0;
  for (const FileList& files : dataset.files) hash = Extend(hash, files.paths->hash());
  return hash;
}

// So that a client waits for them as for any other part of opening, and a fault comes at once.
absl::Status LoadStores(const Storage& storage, const Dataset& dataset, Progress& progress) {
  const RecordingStorage stepping(storage, progress);
  std::vector<absl::Status> statuses(dataset.fields.size());
  const auto load = [&](int64_t i) {
    const Field& field = dataset.fields[i];
    const absl::Status status = field.store->LoadReferences(stepping);
    if (!status.ok()) statuses[i] = Within(dataset.Context(field.name), status);
    return status.ok();
  };
  ParallelFor(std::ssize(statuses), load);
  for (const absl::Status& status : statuses) CF_RETURN_IF_ERROR(status);
  return absl::OkStatus();
}

// Rows of a few KiB are worth a read each from a disk, but not a request each.
void WarnOfSmallRequests(Sampling& sampling) {
  const std::vector<Field>& fields = sampling.dataset.fields;
  for (size_t i = 0;
       sampling.rule.shuffle && !sampling.grid().block && i < sampling.delivered_fields; ++i) {
    const Usage& usage = sampling.usages[i];
    if (usage.shared || !fields[i].plain() || usage.run_bytes >= 256 * kKiB ||
        Real(usage.all_chunks) * 4 > Real(sampling.rule.samples()) * Real(usage.sample_chunks))
      continue;
    return sampling.warnings.push_back(fmt::format(
        R"({}: a shuffle takes a request for every {} of it; shuffle_block="4MiB" reads neighbours together)",
        sampling.dataset.Context(fields[i].name), FormatSize(usage.run_bytes)));
  }
}

void DescribeGrid(const Sampling& sampling, const Part& part, v1::Schema::Grid& to) {
  if (sampling.dataset.parts) {
    to.set_file((*sampling.dataset.parts)[part.number].first_file);
    to.set_source((*sampling.dataset.parts)[part.number].source);
  }
  for (size_t d = 0; d < part.grid.dimensions.size(); ++d) {
    v1::Schema::Grid::Origins& origins = *to.add_dimensions();
    SetDimension(part.grid.names[d], *origins.mutable_dimension());
    const IndexSet anchors = part.grid.dimensions[d].Anchors();
    for (const IndexSet::Run& run : anchors.runs()) {
      v1::Schema::Grid::Run& added = *origins.add_runs();
      added.set_first(run.from);
      added.set_step(run.step);
      added.set_count(run.count);
    }
  }
}

}  // namespace

absl::Status AsRetriable(const absl::Status& status) {
  const bool is_outage = absl::IsUnavailable(status) && !MessageOf(status).starts_with(kBusy);
  return is_outage ? Busy("waiting for storage: " + MessageOf(status)) : status;
}

void DescribeRequests(const RequestCounters& counters, v1::RemoteWork& work) {
  work.set_requests(counters.requests);
  work.set_retries(counters.retries);
  work.set_throttled(counters.throttled);
  work.set_bytes_received(counters.bytes_received);
  work.set_disk_cache_hits(counters.disk_cache_hits);
  work.set_latency_seconds(counters.latency_seconds);
  work.set_transfer_seconds(counters.transfer_seconds);
}

absl::Status RefuseUnknownFields(const google::protobuf::Message& request) {
  const std::unique_ptr<google::protobuf::Message> known(request.New());
  known->CopyFrom(request);
  known->DiscardUnknownFields();
  if (known->ByteSizeLong() == request.ByteSizeLong()) return absl::OkStatus();
  return Unsupported("the request has an option that this daemon (version {}) does not know",
                     CHUNKFEED_VERSION);
}

absl::StatusOr<std::unique_ptr<Storage>> OpenStorage(Backend& backend, const v1::Dataset& dataset,
                                                     Progress* progress) {
  CF_ASSIGN_OR_RETURN(Access access, AccessOf(dataset));
  if (progress != nullptr)
    access.on_listed = [progress](int64_t names) { return progress->Step(names); };
  return backend.storages().Open(std::move(access));
}

absl::StatusOr<v1::ListResponse> List(Backend& backend, const v1::ListRequest& request) {
  v1::Dataset folder;
  folder.set_path(request.folder());
  if (request.has_storage()) *folder.mutable_storage() = request.storage();
  CF_ASSIGN_OR_RETURN(const std::unique_ptr<Storage> storage, OpenStorage(backend, folder));
  CF_RETURN_IF_ERROR(RefuseUnknownFields(request));
  CF_ASSIGN_OR_RETURN(const Catalog catalog, ListDatasets(*storage, request.folder()));
  v1::ListResponse response;
  response.set_truncated(catalog.truncated);
  for (const Catalog::Entry& entry : catalog.entries) {
    v1::ListResponse::Entry& listed = *response.add_datasets();
    listed.set_path(Printable(entry.path));
    listed.set_format(entry.format);
  }
  return response;
}

absl::StatusOr<v1::DescribeResponse> Describe(Backend& backend,
                                              const v1::DescribeRequest& request) {
  CF_ASSIGN_OR_RETURN(const std::unique_ptr<Storage> storage,
                      OpenStorage(backend, request.dataset()));
  CF_RETURN_IF_ERROR(RefuseUnknownFields(request));
  const std::vector<std::string> wanted(request.fields().begin(), request.fields().end());
  const ReadContext context = {backend.engine(), *storage};
  Progress unreported;
  CF_ASSIGN_OR_RETURN(
      const Dataset dataset,
      backend.datasets().Open(context, LocationOf(request.dataset()), wanted, unreported));
  v1::DescribeResponse response;
  response.set_format(dataset.format);
  const auto add = [&](const Field& field) {
    v1::DescribeResponse::Field& described = *response.add_fields();
    described.set_name(Printable(field.name));
    described.set_dtype(field.type.Name());
    described.mutable_shape()->Add(field.shape.begin(), field.shape.end());
    described.mutable_chunk_shape()->Add(field.chunk_shape.begin(), field.chunk_shape.end());
    for (const std::string& name : field.dimensions) described.add_dimensions(Printable(name));
    for (const std::string& name : field.codec_names) described.add_codecs(name);
    described.set_coordinate(field.coordinate);
    if (field.attributes.is_object()) described.set_attributes(field.attributes.ToText());
    for (const int axis : RaggedAxes(context, field)) described.add_ragged_axes(axis);
  };
  for (const std::string& name : wanted) {
    CF_ASSIGN_OR_RETURN(const Field* field, dataset.Find(name));
    add(*field);
  }
  if (!wanted.empty()) return response;
  for (const Field& field : dataset.fields) add(field);
  for (const Dataset::Refusal& refusal : dataset.refusals) {
    v1::DescribeResponse::Field& described = *response.add_fields();
    described.set_name(Printable(refusal.name));
    described.set_problem(MessageOf(refusal.reason));
  }
  return response;
}

absl::Status Files(Backend& backend, const v1::Dataset& request,
                   absl::FunctionRef<bool(const v1::FilesResponse&)> send) {
  CF_ASSIGN_OR_RETURN(const std::unique_ptr<Storage> storage, OpenStorage(backend, request));
  constexpr int kPathsAMessage = 4096;
  CF_RETURN_IF_ERROR(RefuseUnknownFields(request));
  const Location location = LocationOf(request);
  Dataset dataset;
  // Some options choose and order the files by what is in them.
  if (Progress unreported; !location.options.Describe().empty()) {
    CF_ASSIGN_OR_RETURN(
        dataset, backend.datasets().Open({backend.engine(), *storage}, location, {}, unreported));
  } else {
    CF_ASSIGN_OR_RETURN(dataset.files, FindDatasetFiles(*storage, location, dataset.warnings));
  }
  v1::FilesResponse response;
  response.set_files_hash(FilesHash(dataset));
  for (const FileList& files : dataset.files) {
    for (int64_t i = 0; i < files.paths->size(); ++i) {
      response.add_paths(JoinPath(files.base.path, std::string((*files.paths)[i])));
      if (response.paths_size() < kPathsAMessage && i + 1 < files.paths->size()) continue;
      if (!send(response)) return absl::CancelledError();
      response.clear_paths();
    }
  }
  return absl::OkStatus();
}

absl::Status Verify(Backend& backend, const v1::VerifyRequest& request,
                    absl::FunctionRef<bool(const v1::VerifyResponse&)> send) {
  CF_ASSIGN_OR_RETURN(const std::unique_ptr<Storage> storage,
                      OpenStorage(backend, request.dataset()));
  using Finding = v1::VerifyResponse::Finding;
  static_assert(
      static_cast<int>(VerifyReport::Finding::Kind::kMissing) == Finding::KIND_MISSING &&
      static_cast<int>(VerifyReport::Finding::Kind::kNotServed) == Finding::KIND_NOT_SERVED &&
      static_cast<int>(VerifyReport::Finding::Kind::kOutOfRange) == Finding::KIND_OUT_OF_RANGE);
  CF_RETURN_IF_ERROR(RefuseUnknownFields(request));
  const std::vector<std::string> wanted(request.fields().begin(), request.fields().end());
  return Verify({backend.engine(), *storage}, LocationOf(request.dataset()), wanted,
                request.pad_ragged(), [&](const VerifyReport& report) {
                  v1::VerifyResponse response;
                  for (const VerifyReport::Finding& found : report.findings) {
                    Finding& finding = *response.add_findings();
                    finding.set_kind(static_cast<Finding::Kind>(found.kind));
                    finding.set_field(Printable(found.field));
                    finding.set_where(Printable(found.where));
                    finding.set_cause(Printable(found.cause));
                  }
                  response.set_chunks(report.chunks);
                  response.set_chunks_done(report.chunks_done);
                  response.set_bytes_done(report.bytes_done);
                  return send(response);
                });
}

absl::StatusOr<Opened> Open(Backend& backend, const v1::Dataset& request,
                            const SamplingOptions& options, std::span<const Dimension> also,
                            Progress& progress, DatasetCache::Freshness freshness) {
  CF_ASSIGN_OR_RETURN(std::unique_ptr<Storage> storage, OpenStorage(backend, request, &progress));
  Location location = LocationOf(request);
  location.coordinates = options.Coordinates();
  std::ranges::copy(also, std::back_inserter(location.coordinates.needed));
  location.keeps_packed = options.mask_and_scale == false;
  CF_ASSIGN_OR_RETURN(Dataset dataset,
                      backend.datasets().Open({backend.engine(), *storage}, location,
                                              options.WantedFields(), progress, freshness));
  return Opened{std::move(storage), std::move(dataset)};
}

absl::StatusOr<Prepared> Prepare(Backend& backend, const v1::Sampling& request, Progress& progress,
                                 bool early) {
  CF_RETURN_IF_ERROR(RefuseUnknownFields(request));
  CF_ASSIGN_OR_RETURN(SamplingOptions options, SamplingOptionsOf(request));
  if (request.describe_grids()) options.at_origins.clear();
  CF_RETURN_IF_ERROR(options.Check());
  const auto freshness =
      early ? DatasetCache::Freshness::kLastKnown : DatasetCache::Freshness::kCurrent;
  CF_ASSIGN_OR_RETURN(Opened opened,
                      Open(backend, request.dataset(), options, {}, progress, freshness));
  std::unique_ptr<Storage>& storage = opened.storage;
  const ReadContext context = {backend.engine(), *storage};
  CF_ASSIGN_OR_RETURN(Sampling sampling, MakeSampling(opened.dataset, options));
  CF_RETURN_IF_ERROR(backend.engine().CheckFits(sampling));
  if (std::string warning = storage->Warning(); !warning.empty())
    sampling.warnings.push_back(std::move(warning));
  if (storage->is_remote()) WarnOfSmallRequests(sampling);
  // A client that has not named its snapshots is about to.
  if (!request.dataset().snapshots().empty())
    CF_RETURN_IF_ERROR(LoadStores(*storage, sampling.dataset, progress));
  if (!sampling.checked.empty()) {
    CF_ASSIGN_OR_RETURN(auto valid, backend.valid_samples().Find(context, sampling, progress));
    CF_RETURN_IF_ERROR(sampling.Keep(std::move(valid)));
  }
  const uint64_t hash =
      request.hash_content() && !early ? ContentHash(context, sampling.dataset) : 0;
  return Prepared{std::move(storage),
                  std::move(sampling),
                  hash,
                  request.describe_grids(),
                  backend.engine().limits.threads,
                  backend.engine().fragments.limit()};
}

v1::Schema SchemaOf(const Prepared& prepared) {
  const Sampling& sampling = prepared.sampling;
  v1::Schema schema;
  schema.mutable_daemon()->set_threads(static_cast<int64_t>(prepared.threads));
  schema.mutable_daemon()->set_takes_masks(true);
  schema.mutable_daemon()->set_reads_by_request(prepared.storage->is_remote());
  for (const Output& output : sampling.outputs) {
    if (CanSendStored(sampling, output, prepared.all_fragments)) {
      v1::Schema::StoredArray& stored = *schema.add_stored_arrays();
      stored.set_array(schema.arrays_size());
      DescribeCodecs(sampling.dataset.fields[output.members[0].field].codecs,
                     *stored.mutable_codecs());
    }
    v1::Schema::Array& array = *schema.add_arrays();
    array.set_name(Printable(output.name));
    array.set_dtype(output.type.Name());
    array.mutable_sample_shape()->Add(output.sample_shape.begin(), output.sample_shape.end());
    v1::Schema::Axes& axes = *schema.add_axes();
    for (const std::string& name : output.dimensions) axes.add_dimensions(Printable(name));
    for (const std::string& name : output.channels) axes.add_channels(Printable(name));
  }
  for (const std::string& name : sampling.files.classes()) schema.add_classes(name);
  for (const std::string& advice : AdviseOnChunks(sampling)) schema.add_advice(advice);
  for (size_t i = 0; prepared.describes_grids && i < sampling.parts.size(); ++i)
    DescribeGrid(sampling, sampling.parts[i], *schema.add_grids());
  schema.set_samples(sampling.samples);
  schema.set_files_hash(FilesHash(sampling.dataset));
  schema.set_ragged(sampling.ragged);
  schema.set_content_hash(prepared.content_hash);
  schema.set_group_samples(sampling.rule.GroupSamples());
  for (const auto& [name, value] : sampling.fingerprint) (*schema.mutable_order())[name] = value;
  for (const IcechunkSnapshot& snapshot : sampling.dataset.snapshots) {
    v1::Schema::Snapshot& added = *schema.add_snapshots();
    added.set_repository(snapshot.repository);
    added.set_id(snapshot.id);
    added.set_is_branch(snapshot.is_branch);
  }
  for (const auto& [name, texts] : sampling.dataset.categories)
    (*schema.mutable_categories())[name].mutable_values()->Assign(texts.begin(), texts.end());
  for (const std::string& warning : sampling.warnings) schema.add_warnings(warning);
  return schema;
}

absl::StatusOr<StreamOptions> StreamOptionsOf(const v1::StreamRequest::Start& start) {
  CF_RETURN_IF_ERROR(RefuseUnknownFields(start));
  static_assert(static_cast<int>(LastStep::kPad) == v1::LAST_BATCH_PAD &&
                static_cast<int>(LastStep::kDrop) == v1::LAST_BATCH_DROP &&
                static_cast<int>(LastStep::kWrap) == v1::LAST_BATCH_WRAP);
  if (!v1::LastBatch_IsValid(start.last_batch()))
    return BadArgument("last_batch has no known value");
  CF_ASSIGN_OR_RETURN(SamplingOptions sampling, SamplingOptionsOf(start.sampling()));
  return StreamOptions{.batching = {.batch_size = start.batch_size(),
                                    .rank = start.rank(),
                                    .world_size = start.has_world_size() ? start.world_size() : 1,
                                    .last_step = static_cast<LastStep>(start.last_batch())},
                       .epoch = start.epoch(),
                       .position = start.position(),
                       .early = start.early(),
                       .array_offsets = {start.shared_memory().array_offsets().begin(),
                                         start.shared_memory().array_offsets().end()},
                       .sampling = std::move(sampling)};
}

}  // namespace chunkfeed::server
