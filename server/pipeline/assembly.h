#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "server/pipeline/stream_context.h"
#include "server/pipeline/visit.h"

namespace chunkfeed::server {

// A cached chunk that is sent in place of the bytes at `destination`, which are not written.
struct Loan {
  const std::byte* destination;
  ChunkRef chunk;
};

// The work of filling some parts. Every task that may still write to them holds a
// reference, and the result is reported when the last lets go.
//
// Thread-safe.
class Assembly {
 public:
  using Done = absl::AnyInvocable<void(absl::StatusOr<std::vector<Loan>>)>;

  // Call on a worker. `done` runs on any thread. Without an error, every visit was made.
  static void Start(std::shared_ptr<StreamContext> context, std::vector<Part> parts, Done done);

  Assembly(std::shared_ptr<StreamContext> context, std::vector<Part> parts, Done done);
  ~Assembly();

  StreamContext& context() const { return *context_; }

  // Each visit ends in one of these. Fail adds the dataset, field and chunk to the message.
  void Finish() { --unfinished_; }
  void FinishFrom(const Part& part, const Visit& visit, const ChunkRef& chunk);
  void Fail(const Part& part, const Visit& visit, const absl::Status& status);

 private:
  const std::shared_ptr<StreamContext> context_;
  const std::vector<Part> parts_;
  Done done_;
  std::atomic<int64_t> unfinished_ = 0;
  Mutex mutex_;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
  std::vector<Loan> loans_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace chunkfeed::server
