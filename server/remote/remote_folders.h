#pragma once

#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/mutex.h"
#include "server/remote/page_starts.h"
#include "server/remote/transfer/fetch.h"
#include "server/storage/remote.h"

namespace chunkfeed::server {

// Folders, in stores that have only keys. It remembers what it has listed, since opening a dataset
// asks about the same few folders many times. Calls block. Thread-safe.
class RemoteFolders {
 public:
  // What a folder is known to hold.
  struct Contents {
    absl::Status status;  // kPermissionDenied if it cannot be listed
    std::map<std::string, ObjectState> files;
    std::set<std::string> folders;
    std::set<std::string> absent;  // for marks
    bool has_keys = false;
    std::string next;  // a token, if there is more

    bool is_complete() const { return status.ok() && next.empty(); }
  };

  // `options` and `page_starts` must outlive it.
  RemoteFolders(const RemoteOptions& options, std::shared_ptr<Caller> caller,
                PageStarts& page_starts)
      : options_(options), caller_(std::move(caller)), page_starts_(page_starts) {}

  // A first short page. Recall makes no request, but waits for one under way. It may give null.
  std::shared_ptr<const Contents> Glance(const Place& folder);
  std::shared_ptr<const Contents> Recall(const Place& folder) const;

  // As Storage::List.
  absl::StatusOr<std::vector<FolderEntry>> List(const Place& folder, size_t most);

  // Those of RemoteOptions::folder_marks that can be read, for a folder that cannot be listed.
  // Recall makes no request, and may give null.
  std::shared_ptr<const Contents> FindMarks(const Place& folder);
  std::shared_ptr<const Contents> RecallMarks(const Place& folder) const;

 private:
  using Memory = std::map<uint64_t, std::shared_ptr<const Contents>>;  // by Place::id

  std::shared_ptr<const Contents> AwaitListing(MutexLock& lock, const Place& folder) const;
  void Remember(Memory& memory, const Place& folder, std::shared_ptr<const Contents> contents);

  const RemoteOptions& options_;
  const std::shared_ptr<Caller> caller_;
  PageStarts& page_starts_;
  mutable Mutex mutex_;
  mutable std::condition_variable glanced_;
  std::set<uint64_t> glancing_;  // these four under the lock
  Memory listings_;
  Memory marks_;
  size_t remembered_ = 0;
};

}  // namespace chunkfeed::server
