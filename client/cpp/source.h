#pragma once

#include <memory>
#include <string>

#include "chunkfeed/loader.h"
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

  // `start` lacks only the sampling and memory, and `steps` are not none. `indices` must
  // outlive the result, which must end before Disconnect.
  absl::StatusOr<std::unique_ptr<Receiver>> Stream(v1::StreamRequest::Start start,
                                                   std::span<const int64_t> indices,
                                                   const Steps& steps);

  absl::StatusOr<std::vector<std::string>> Files() const;

  // Lets go of the daemon and the spare memory. The next stream connects afresh.
  void Disconnect();

 private:
  explicit Source(const LoaderOptions& options) : options_(options) {}

  absl::Status MakePool(int64_t slot_bytes, int64_t prefetch);

  const LoaderOptions& options_;
  v1::Sampling sampling_;
  v1::Schema schema_;
  std::unique_ptr<Connection> connection_;
  SlotMaker slot_maker_;
  std::shared_ptr<SlotPool> slots_;
};

}  // namespace chunkfeed::client
