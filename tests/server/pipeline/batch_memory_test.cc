#include "server/pipeline/plan/batch_memory.h"

#include <gmock/gmock.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <random>
#include <thread>

#include "common/descriptor.h"
#include "common/pages.h"
#include "common/shared_pages.h"
#include "common/status.h"

namespace chunkfeed::test {
namespace {

// A memfd, as the daemon maps it.
struct MappedMemfd {
  explicit MappedMemfd(size_t size) : bytes(MapShared(file.get(), size), size) {
    CF_CHECK(bytes.data() != nullptr && ftruncate(file.get(), static_cast<off_t>(size)) == 0);
  }
  ~MappedMemfd() { munmap(bytes.data(), bytes.size()); }

  size_t backed_bytes() const {
    struct stat facts = {};
    CF_CHECK(fstat(file.get(), &facts) == 0);
    return facts.st_blocks * 512;
  }

  const Descriptor file{memfd_create("test", MFD_CLOEXEC)};
  const MutableBytes bytes;
};

TEST(BatchMemory, KeepsWhatNeighboursWriteWhileItIsPrepared) {
  std::mt19937 random(1);
  for (const size_t size : {size_t{1}, kHugePageBytes, 9 * kHugePageBytes + 4097}) {
    const MappedMemfd shared(size);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(shared.bytes.data()) % kHugePageBytes, 0);
    server::BatchMemory memory(shared.bytes, /*collapse=*/true);
    std::vector<std::byte> wanted(size);
    {
      std::vector<std::jthread> writers;
      for (size_t at = 0; at < size;) {
        const size_t count = std::min<size_t>(size - at, random() % (kHugePageBytes * 3 / 2));
        const auto value = static_cast<std::byte>(writers.size() + 1);
        std::ranges::fill(std::span(wanted).subspan(at, count), value);
        // Some write unprepared, as a later use of the memory would.
        writers.emplace_back(
            [&memory, range = shared.bytes.subspan(at, count), value, prepares = random() % 4 > 0] {
              if (prepares) memory.Prepare(range);
              std::ranges::fill(range, value);
            });
        at += count;
      }
    }
    EXPECT_TRUE(std::ranges::equal(shared.bytes, wanted)) << size;
  }
}

TEST(BatchMemory, GetsAHugePageWhereItIsWrittenAndNowhereElse) {
  // The kernel may fail to find one, now and then or always.
  const auto succeeds = [](const auto& attempt) {
    for (int i = 0; i < 20; ++i) {
      if (attempt()) return true;
    }
    return false;
  };
  const bool kernel_collapses = succeeds([] {
    constexpr int kCollapse = 25;
    const MappedMemfd shared(kHugePageBytes);
    shared.bytes[0] = std::byte{1};
    return madvise(shared.bytes.data(), kHugePageBytes, kCollapse) == 0;
  });
  if (!kernel_collapses) GTEST_SKIP() << "this kernel gives shared memory no huge pages";
  EXPECT_TRUE(succeeds([] {
    const MappedMemfd shared(4 * kHugePageBytes);
    server::BatchMemory(shared.bytes, /*collapse=*/true)
        .Prepare(shared.bytes.subspan(2 * kHugePageBytes - 1, 2));
    return shared.backed_bytes() == 2 * kHugePageBytes;
  }));
}

}  // namespace
}  // namespace chunkfeed::test
