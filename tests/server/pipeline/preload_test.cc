// Cold small files. The page cache is modelled, since a real one cannot be kept cold: a read that
// must not wait starts the device all the same, and succeeds if the device is quick.

#include <gmock/gmock.h>

#include <algorithm>
#include <utility>

#include "common/mutex.h"
#include "server/open/open.h"
#include "tests/server/pipeline/harness.h"

namespace chunkfeed::test {
namespace {

using server::Object;

struct ColdCache {
  void CountOpen(int64_t change) {
    const MutexLock lock(mutex);
    open += change;
    most_open = std::max(most_open, open);
  }

  bool has_names = false;
  Mutex mutex;
  int64_t open = 0;
  int64_t most_open = 0;
  std::atomic<int64_t> disk_reads = 0;
};

// Its bytes are cached once it has been preloaded.
class ColdObject final : public Object {
 public:
  ColdObject(ColdCache& cache, std::unique_ptr<Object> real)
      : Object(real->version()), cache_(cache), real_(std::move(real)) {
    cache_.CountOpen(1);
  }
  ~ColdObject() override { cache_.CountOpen(-1); }

  void Read(std::vector<server::Extent> extents, const server::ReadHints& hints,
            Done done) const override {
    cache_.disk_reads += preloaded_ ? 0 : 1;
    real_->Read(std::move(extents), hints, std::move(done));
  }
  absl::Status ReadBlocking(int64_t offset, MutableBytes into) const override {
    return real_->ReadBlocking(offset, into);
  }
  bool TryRead(int64_t offset, std::span<const iovec> into, bool check) const override {
    return preloaded_ && real_->TryRead(offset, into, check);
  }
  void StartPreload() const override {
    real_->StartPreload();
    preloaded_ = true;
  }

 private:
  ColdCache& cache_;
  const std::unique_ptr<Object> real_;
  mutable std::atomic<bool> preloaded_ = false;
};

class ColdSnapshot final : public server::Snapshot {
 public:
  ColdSnapshot(ColdCache& cache, std::unique_ptr<Snapshot> real)
      : cache_(cache), real_(std::move(real)) {}

  absl::StatusOr<std::unique_ptr<Object>> Open(const server::Folder& folder,
                                               const std::string& name) override {
    CF_ASSIGN_OR_RETURN(std::unique_ptr<Object> real, real_->Open(folder, name));
    if (real == nullptr) return nullptr;
    return std::make_unique<ColdObject>(cache_, std::move(real));
  }
  std::unique_ptr<Object> TryOpen(const server::Folder& folder, const std::string& name) override {
    return cache_.has_names ? Must(Open(folder, name)) : nullptr;
  }
  bool is_remote() const override { return false; }

 private:
  ColdCache& cache_;
  const std::unique_ptr<Snapshot> real_;
};

class ColdStorage final : public server::Storage {
 public:
  ColdStorage(ColdCache& cache, const Storage& real) : cache_(cache), real_(real) {}

  absl::StatusOr<server::PathInfo> Stat(const std::string& path) const override {
    return real_.Stat(path);
  }
  absl::StatusOr<std::vector<server::FolderEntry>> List(const std::string& path,
                                                        size_t most) const override {
    return real_.List(path, most);
  }
  absl::StatusOr<std::unique_ptr<Object>> Open(const std::string& path) const override {
    return real_.Open(path);
  }
  std::unique_ptr<server::Snapshot> TakeSnapshot(
      const server::SnapshotOptions& options) const override {
    return std::make_unique<ColdSnapshot>(cache_, real_.TakeSnapshot(options));
  }
  int64_t Now() const override { return real_.Now(); }

 private:
  ColdCache& cache_;
  const Storage& real_;
};

using Preloading = testing::TestWithParam<std::tuple<bool, int64_t, int64_t>>;

TEST_P(Preloading, TakesEveryColdSmallFileWithinTheLimitOfOpenFiles) {
  const auto [has_names, open_files, cache_bytes] = GetParam();
  constexpr int kThreads = 2;
  ColdCache cache = {has_names};
  Harness harness(BackendKind::kProduction, {64 * kMiB, cache_bytes, kThreads, open_files});
  const ColdStorage storage(cache, *harness.local);
  {
    const server::Dataset dataset =
        Must(server::OpenDataset({harness.engine, storage}, {{"one_each.zarr"}}));
    Consumer consumer(Must(server::Stream::Open(harness.engine, storage,
                                                Must(MakeSampling(dataset, {.shuffle = true})),
                                                {{.batch_size = 16}})));
    ASSERT_EQ(consumer.TakeAll(), absl::OkStatus());
    EXPECT_TRUE(consumer.Matches(Truth("one_each.zarr")));
    EXPECT_EQ(consumer.stream().context().counters().preloaded, 64);
  }
  EXPECT_TRUE(harness.FreesAll());
  EXPECT_EQ(cache.disk_reads, 0);
  // A worker may try one file without a permit.
  const MutexLock lock(cache.mutex);
  EXPECT_LE(cache.most_open, open_files + kThreads);
}

INSTANTIATE_TEST_SUITE_P(, Preloading,
                         testing::Combine(testing::Bool(), testing::Values(1, 16, 344),
                                          testing::Values(0, 16 * kMiB)));

}  // namespace
}  // namespace chunkfeed::test
