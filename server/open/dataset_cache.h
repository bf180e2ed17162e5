#pragma once

#include <condition_variable>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/mutex.h"
#include "server/open/open.h"
#include "server/runtime/progress.h"
#include "server/storage/recording_storage.h"

namespace chunkfeed::server {

// The datasets opened lately, since every rank asks for its dataset again in every epoch.
// Thread-safe.
class DatasetCache {
 public:
  enum class Freshness : uint8_t {
    kCurrent,  // the storage has confirmed all that the dataset was made from
    // As it was when last confirmed, which its `opened_ns` says. For a caller that compares it with
    // a current one before relying on it.
    kLastKnown,
  };

  // The bytes lie outside the memory budget.
  explicit DatasetCache(int64_t most_bytes) : most_bytes_(most_bytes) {}

  // Gives what OpenDataset would. While another call opens the same, it waits for that one.
  absl::StatusOr<Dataset> Open(const ReadContext& context, const Location& location,
                               std::span<const std::string> wanted, Progress& progress,
                               Freshness freshness = Freshness::kCurrent);

 private:
  struct Entry {
    std::string key;
    Dataset dataset;
    std::vector<Observation> observations;
    int64_t bytes;
    mutable int64_t confirmed_ns = dataset.opened_ns;  // under the lock
  };

  void AwaitOther(const std::string& key, Progress& progress);
  std::shared_ptr<const Entry> Find(const std::string& key);
  // With null, it only drops the old one.
  void Replace(const std::string& key, std::shared_ptr<const Entry> entry);

  const int64_t most_bytes_;
  Mutex mutex_;
  std::condition_variable opened_;
  std::list<std::shared_ptr<const Entry>> entries_ ABSL_GUARDED_BY(mutex_);  // the last used first
  std::map<std::string, const Progress*> opening_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace chunkfeed::server
