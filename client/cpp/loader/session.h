#pragma once

#include <memory>
#include <string>

#include "chunkfeed/loader.h"
#include "client/cpp/base/forks.h"
#include "client/cpp/cluster/endpoints.h"
#include "client/cpp/loader/epoch_indices.h"
#include "client/cpp/stream/receiver.h"

namespace chunkfeed::client {

// For look-ups, samples are numbered as for training, but come just as they are asked for: without
// `epoch_size`, `weights` or `flip`.
enum class Purpose : uint8_t { kTraining, kLookUp };

// How a host language takes batches on a GPU. It names the streams that use them itself, so
// LoaderOptions::cuda_stream does not count.
struct GpuBinding {
  GpuAllocator allocator;  // null for the loader's own memory
};

// A loader's dataset at its daemons, and the memory that its streams fill. Not thread-safe.
class Session {
 public:
  using Snapshots = google::protobuf::RepeatedPtrField<v1::Schema::Snapshot>;

  // Asks the daemons what they would deliver. `options` must outlive the session. Without
  // `snapshots`, it keeps those of any Icechunk repositories that it finds now.
  static absl::StatusOr<std::unique_ptr<Session>> Open(const Location& dataset,
                                                       const LoaderOptions& options,
                                                       Purpose purpose, GpuAllocator allocator,
                                                       const Snapshots& snapshots = {});

  const v1::Schema& schema() const { return schema_; }
  const Server& server() const { return server_; }
  const std::vector<std::string>& warnings() const { return warnings_; }  // from opening
  // By array, where its usual chunk is decoded.
  const std::vector<DecodedOn>& decoded_on() const { return decoded_on_; }
  void Warn(const std::string& message) const;
  // Gives those that other threads have left.
  void FlushWarnings();

  // The samples of all ranks in an epoch. `indices` is null for all the dataset's.
  int64_t EpochLength(const EpochIndices* indices) const;

  // Until Close.
  Endpoints& daemons() { return *endpoints_; }

  // Starts a stream of at least one step, or hands over the early one if that is the same. It fills
  // in the parts of `start` that depend on the dataset and the daemons. `data_version` is empty
  // unless this resumes a broken stream. `indices` may be null, and must outlive the result.
  absl::StatusOr<std::unique_ptr<Receiver>> Stream(v1::StreamRequest::Start start,
                                                   const DataVersion& data_version,
                                                   const EpochIndices* indices, const Steps& steps);

  // Whether the next epoch's `indices`, and so its stream, can be known beforehand.
  bool can_start_early() const { return !options_.indices_for_epoch && !schema_.ragged(); }

  // Starts the stream that is likely to follow that of `current`, unless that has been done, and
  // lets it fill so many batches. A failure only means that it will not be used.
  void StartEarly(v1::StreamRequest::Start current, std::shared_ptr<const EpochIndices> indices,
                  const Steps& whole_epoch, int64_t batches);

  absl::StatusOr<std::vector<std::string>> Files() const;
  // The schema again, with its grids.
  absl::StatusOr<v1::Schema> SchemaWithGrids() const;

  // Lets go of the daemons and the spare memory, for good.
  void Close();

 private:
  Session(const LoaderOptions& options, GpuAllocator allocator)
      : options_(options), allocator_(std::move(allocator)) {}

  absl::Status OpenDecoding();
  absl::Status OpenDevice();

  absl::StatusOr<std::unique_ptr<Receiver>> NewStream(v1::StreamRequest::Start start,
                                                      const Assignment& assignment,
                                                      const DataVersion& data_version,
                                                      const EpochIndices* indices,
                                                      const Steps& steps);
  int64_t PrefetchFor(const Layout& layout) const;
  absl::Status ProvidePool(const Assignment& assignment, int64_t buffer_bytes, int64_t prefetch,
                           int64_t steps);

  const LoaderOptions& options_;
  const GpuAllocator allocator_;
  // The daemons' threads run even while there is no connection.
  std::optional<GrpcUse> grpc_use_;
  Server server_;
  v1::Sampling sampling_;
  v1::Schema schema_;
  std::unique_ptr<Endpoints> endpoints_;
  std::vector<std::string> warnings_;
  std::vector<DecodedOn> decoded_on_;
  std::unique_ptr<ClientDecoding> decoding_;  // null unless some chunks come as they are stored
  // These two are set at the first stream.
  std::shared_ptr<const Gpu> gpu_;
  BufferMaker buffer_maker_;
  std::shared_ptr<BatchBufferPool> buffers_;
  std::optional<uint64_t>
      linked_version_;  // of the assignment, if the buffers are for a lone daemon
  std::shared_ptr<ConnectionSet> connections_;   // if one daemon serves it, over TCP
  std::optional<uint64_t> connections_version_;  // of their assignment

  std::optional<uint64_t> last_epoch_;
  bool repeats_epoch_ = false;  // some loops set the same one every time, and are taken to go on so
  std::string early_start_;     // serialised; empty if there has been none since the last stream
  std::shared_ptr<const EpochIndices> early_indices_;
  std::unique_ptr<Receiver> early_;
};

}  // namespace chunkfeed::client
