#pragma once

#include <memory>
#include <string>

#include "chunkfeed/loader.h"
#include "client/cpp/epoch_indices.h"
#include "client/cpp/receiver.h"

namespace chunkfeed::client {

// A loader's dataset at its daemon, and the memory that its streams fill. Not thread-safe.
class Source {
 public:
  // Asks the daemon what it would deliver. `options` must outlive the source.
  static absl::StatusOr<std::unique_ptr<Source>> Open(const Location& dataset,
                                                      const LoaderOptions& options);

  const v1::Schema& schema() const { return schema_; }
  const Server& server() const { return options_.server; }

  // `start` lacks only the sampling and memory, and `steps` are not none. `indices`, which may be
  // null, must outlive the result, and that must end before Disconnect. The result is the early
  // stream if that is the one asked for.
  absl::StatusOr<std::unique_ptr<Receiver>> Stream(v1::StreamRequest::Start start,
                                                   const EpochIndices* indices, const Steps& steps);

  // Whether the next epoch's `indices`, and so its stream, can be known beforehand.
  bool can_start_early() const { return !options_.indices_for_epoch && !schema_.ragged(); }

  // Starts the stream that is likely to follow that of `current`, unless that has been done, and
  // lets it fill so many batches. A failure only means that it will not be used.
  void StartEarly(v1::StreamRequest::Start current, std::shared_ptr<const EpochIndices> indices,
                  const Steps& whole_epoch, int64_t batches);

  absl::StatusOr<std::vector<std::string>> Files() const;

  // Lets go of the daemon and the spare memory. The next stream connects afresh.
  void Disconnect();

 private:
  explicit Source(const LoaderOptions& options) : options_(options) {}

  absl::StatusOr<std::unique_ptr<Receiver>> NewStream(v1::StreamRequest::Start start,
                                                      const EpochIndices* indices,
                                                      const Steps& steps);
  absl::Status MakePool(int64_t slot_bytes, int64_t prefetch);

  const LoaderOptions& options_;
  v1::Sampling sampling_;
  v1::Schema schema_;
  std::unique_ptr<Connection> connection_;
  SlotMaker slot_maker_;
  std::shared_ptr<SlotPool> slots_;

  // Some loops set the same epoch every time, and are taken to go on so.
  std::optional<uint64_t> last_epoch_;
  uint64_t epoch_step_ = 1;
  std::string early_start_;  // serialised; empty if there has been none since the last stream
  std::shared_ptr<const EpochIndices> early_indices_;
  std::unique_ptr<Receiver> early_;
};

}  // namespace chunkfeed::client
