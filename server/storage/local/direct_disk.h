#pragma once

#include <array>
#include <vector>

#include "common/mutex.h"
#include "common/size.h"
#include "server/storage/local/disk.h"

namespace chunkfeed::server {

// Reads past the page cache, from descriptors opened with O_DIRECT. That needs aligned offsets,
// lengths and memory, which samples seldom have, so the bytes pass through buffers of its own.
// Those take up to 34 MiB for every four rings, outside the budget.
class DirectDisk final : public Disk {
 public:
  // A longer read is short.
  static constexpr int64_t kMostBytes = 512 * kKiB;

  // `inner` must outlive it.
  explicit DirectDisk(Disk& inner);
  ~DirectDisk() override;

  void Read(DiskRead read) override;
  const char* name() const override { return inner_.name(); }

 private:
  struct Job : DiskRead {
    int64_t bytes = 0;
    iovec aligned = {};
  };

  // Buffers of one size, and the reads that wait for one.
  struct SizeClass {
    int64_t bytes;
    int64_t count;
    std::byte* memory = nullptr;
    std::vector<std::byte*> spare;
    WaitQueue<std::unique_ptr<Job>> waiting;
  };

  void Start(SizeClass& size_class, std::unique_ptr<Job> job, std::byte* buffer);

  Disk& inner_;
  Mutex mutex_;  // guards what changes in the size classes
  std::array<SizeClass, 2> size_classes_;
};

}  // namespace chunkfeed::server
