#pragma once

#include <atomic>
#include <cstdint>
#include <future>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "common/mutex.h"
#include "server/dataset/dataset.h"
#include "server/runtime/countdown.h"
#include "server/storage/storage.h"

namespace chunkfeed::server {

// The files of some fields, as they were when their dataset was opened. Thread-safe.
class DatasetSnapshot {
 public:
  enum class Use : uint8_t {
    kGlance,  // a few chunks, whatever has changed
    kEpoch,
    // Reading ahead of an epoch. It notes the files that it opens, since a user may rewrite the
    // data between epochs and expects the new.
    kEarly,
  };

  // `fields` must outlive it. `options` has the time at which they were opened, and no `uses`. It
  // blocks.
  DatasetSnapshot(const Storage& storage, std::span<const Field> fields, Use use,
                  SnapshotOptions options);

  // As in Snapshot. They follow a store's references.
  absl::StatusOr<std::unique_ptr<Object>> Open(size_t field, int64_t file);
  std::unique_ptr<Object> TryOpen(size_t field, int64_t file);
  bool OpensByRequest(size_t field, int64_t file) const;
  void OpenByRequest(size_t field, int64_t file, const OpenHints& hints, Snapshot::Opened opened);
  bool is_remote() const { return current_.load()->is_remote(); }
  int64_t time_ns() const { return time_ns_; }

  // After Use::kEarly, once only. If the result is true, all that it has opened or will open is as
  // at `time_ns`; the caller must check that the fields are too. It blocks, but leaves the wait for
  // requests to the result, which `storage` must outlast.
  std::future<bool> BeginEpoch(const Storage& storage, int64_t time_ns);

 private:
  using Revisions = std::vector<std::pair<std::pair<size_t, int64_t>, uint64_t>>;

  std::unique_ptr<Snapshot> Take(const Storage& storage, Use use, int64_t opened_ns) const;
  std::future<bool> CheckNoted(const Storage& storage, std::optional<int64_t> epoch_ns);
  bool CheckRevisions(const Storage& storage, const Revisions& noted,
                      const std::shared_ptr<Countdown>& answers);
  void Recheck(size_t field, int64_t file, const OpenHints& hints,
               absl::StatusOr<std::unique_ptr<Object>> early, Snapshot::Opened opened);

  // False if the open has to be done again, since `used` has been replaced.
  bool Note(const Snapshot& used, size_t field, int64_t file,
            const absl::StatusOr<std::unique_ptr<Object>>& opened);

  const std::span<const Field> fields_;
  const SnapshotOptions options_;
  const std::vector<absl::Status> loaded_;  // by field, from ChunkStore::LoadReferences
  // The first lasts too, so that opening a file takes no lock.
  const std::unique_ptr<Snapshot> first_;
  std::unique_ptr<Snapshot> confirmed_;
  const bool may_open_by_request_ = first_->MayOpenByRequest();
  std::atomic<Snapshot*> current_ = first_.get();
  std::atomic<int64_t> time_ns_ = options_.time_ns;  // it changes before `current_`
  std::atomic<bool> early_;  // it falls under the lock, after `current_` has changed
  Mutex mutex_;
  bool failed_ ABSL_GUARDED_BY(mutex_) = false;
  // By field and file. 0 if it was missing.
  absl::flat_hash_map<std::pair<size_t, int64_t>, uint64_t> revisions_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace chunkfeed::server
