#pragma once

#include <algorithm>
#include <memory>
#include <utility>

#include "server/open/dataset_cache.h"
#include "server/pipeline/stream/engine.h"
#include "server/scan/scan_cache.h"
#include "server/scan/valid_samples.h"
#include "server/service/process/root.h"

namespace chunkfeed::server {

// All that calls are served from. Thread-safe. The destructor waits for reads under way.
class Backend {
 public:
  // With no `disk`, it reads with pread. Snapshots may hold `most_folders` open.
  Backend(Root root, const EngineOptions& options, std::unique_ptr<Disk> disk, int64_t most_folders)
      : io_(blocking_, disk != nullptr ? std::move(disk) : NewPreadDisk(blocking_), most_folders),
        engine_(options, blocking_),
        storages_(std::move(root), io_,
                  {.memory = engine_.memory,
                   // For each request, libcurl goes through all of a thread's connections.
                   .threads = std::clamp<size_t>(options.limits.threads / 2, 4, 16),
                   .connections = options.limits.requests,
                   .write_behind_bytes = std::min(256 * kMiB, options.limits.memory_bytes / 32)}),
        datasets_(std::max(48 * kMiB, options.limits.memory_bytes / 16)),
        scans_(options.limits.memory_bytes) {}
  // The readers use the storages, which use the engine's memory.
  ~Backend() { engine_.Drain(); }

  Storages& storages() { return storages_; }
  Engine& engine() { return engine_; }
  DatasetCache& datasets() { return datasets_; }
  ScanCache& scans() { return scans_; }
  ValidSamples valid_samples() { return ValidSamples(scans_); }
  const char* reader() const { return io_.disk->name(); }

 private:
  BlockingPool blocking_;
  LocalIo io_;
  Engine engine_;
  Storages storages_;
  DatasetCache datasets_;
  ScanCache scans_;
};

}  // namespace chunkfeed::server
