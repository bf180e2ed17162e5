// Between the protocol's messages and the daemon's types. Those given a backend read
// metadata, and so block.

#pragma once

#include "chunkfeed/v1/feed.pb.h"
#include "server/pipeline/stream/stream.h"
#include "server/service/rpc/backend.h"

namespace chunkfeed::server {

// A newer client's option must not be ignored: the bytes would be silently wrong.
absl::Status RefuseUnknownFields(const google::protobuf::Message& request);

// Storage that does not answer gives kUnavailable, which a client must not take for a lost daemon.
absl::Status AsRetriable(const absl::Status& status);

void DescribeRequests(const RequestCounters& counters, v1::RemoteWork& work);

absl::StatusOr<v1::ListResponse> List(Backend& backend, const v1::ListRequest& request);
absl::StatusOr<v1::DescribeResponse> Describe(Backend& backend, const v1::DescribeRequest& request);
// These stop when `send` returns false.
absl::Status Files(Backend& backend, const v1::Dataset& request,
                   absl::FunctionRef<bool(const v1::FilesResponse&)> send);
absl::Status Verify(Backend& backend, const v1::VerifyRequest& request,
                    absl::FunctionRef<bool(const v1::VerifyResponse&)> send);

// `progress`, if there is one, must outlast the storage's listings.
absl::StatusOr<std::unique_ptr<Storage>> OpenStorage(Backend& backend, const v1::Dataset& dataset,
                                                     Progress* progress = nullptr);

struct Opened {
  std::unique_ptr<Storage> storage;
  Dataset dataset;
};

// Opens what the options need, and the coordinates of `also`. `progress` must outlast the
// storage's listings.
absl::StatusOr<Opened> Open(Backend& backend, const v1::Dataset& request,
                            const SamplingOptions& options, std::span<const Dimension> also,
                            Progress& progress,
                            DatasetCache::Freshness freshness = DatasetCache::Freshness::kCurrent);

struct Prepared {
  std::unique_ptr<Storage> storage;
  Sampling sampling;
  uint64_t content_hash = 0;  // if the request asks for it
  bool describes_grids = false;
  // The daemon's.
  size_t threads = 0;
  int64_t all_fragments = 0;  // as for FragmentCosts
};

// For an `early` stream, the dataset may be out of date and has no content hash.
absl::StatusOr<Prepared> Prepare(Backend& backend, const v1::Sampling& request, Progress& progress,
                                 bool early = false);
v1::Schema SchemaOf(const Prepared& prepared);

// All but the indices and the share.
absl::StatusOr<StreamOptions> StreamOptionsOf(const v1::StreamRequest::Start& start);

}  // namespace chunkfeed::server
