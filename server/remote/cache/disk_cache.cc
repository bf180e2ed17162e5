#include "server/remote/cache/disk_cache.h"

#include <fcntl.h>
#include <isa-l/crc.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "common/hash.h"
#include "server/storage/local/confined_folder.h"

namespace chunkfeed::server {
namespace {

using namespace std::chrono_literals;

// Linux moves a little under 2 GiB in one call.
constexpr size_t kMostEntryBytes = size_t{1} << 30;

struct Trailer {
  uint64_t name = 0;
  uint64_t version = 0;
  uint64_t crc = 0;

  bool operator==(const Trailer&) const = default;
};

uint64_t HashOf(const DiskCache::Key& key) {
  return Extend(Extend(key.object, key.range.offset), key.range.bytes);
}
std::string NameOf(const DiskCache::Key& key) { return fmt::format("{:016x}", HashOf(key)); }

Trailer TrailerOf(const DiskCache::Key& key, uint64_t version, std::span<const iovec> parts) {
  uint32_t crc = 0;
  for (const iovec& part : parts)
    crc = crc32_gzip_refl(crc, static_cast<const unsigned char*>(part.iov_base), part.iov_len);
  return {HashOf(key), version, crc};
}

// Fills `into`, and gives the trailer that follows. Nothing if the file ends before that.
std::optional<Trailer> ReadEntry(const Descriptor& file, std::span<const iovec> into, int flags) {
  Trailer trailer;
  absl::InlinedVector<iovec, 3> parts(into.begin(), into.end());
  parts.push_back({&trailer, sizeof trailer});
  size_t bytes = 0;
  for (const iovec& part : parts) bytes += part.iov_len;
  const ssize_t count = preadv2(file.get(), parts.data(), static_cast<int>(parts.size()), 0, flags);
  return std::cmp_equal(count, bytes) ? std::optional(trailer) : std::nullopt;
}

}  // namespace

void CacheThreads::Read(Priority priority, absl::AnyInvocable<void(bool)> task) {
  if (reads_ == 0) moved_at_ = Clock::now();
  if (Clock::now() - moved_at_.load() > 1s) return task(false);
  ++reads_;
  readers_.Post(
      [this, task = std::move(task)]() mutable {
        task(true);
        moved_at_ = Clock::now();
        --reads_;
      },
      priority);
}

// One entry of any size may wait.
bool CacheThreads::TakeWriteRoom(int64_t bytes) {
  if (write_room_.fetch_sub(bytes) > 0) return true;
  write_room_ += bytes;
  return false;
}

void CacheThreads::Write(int64_t room_bytes, Task task) {
  writer_.Post([this, room_bytes, task = std::move(task)]() mutable {
    std::exchange(task, nullptr)();
    write_room_ += room_bytes;
  });
}

void CacheThreads::Finish() {
  readers_.Finish();
  writer_.Finish();
}

bool DiskCache::Has(uint64_t object, ByteRange range) const {
  return std::ranges::any_of(std::array<int64_t, 2>{0, INT64_MAX}, [&](int64_t object_bytes) {
    const std::string name = NameOf(Key::Of(object, range, object_bytes));
    return faccessat(folder_.get(), name.c_str(), F_OK, 0) == 0;
  });
}

bool DiskCache::TryRead(const Key& key, uint64_t version, std::span<const iovec> into) const {
  const Descriptor file = TryOpenBelow(folder_, NameOf(key));
  const std::optional<Trailer> found =
      file.valid() ? ReadEntry(file, into, RWF_NOWAIT) : std::nullopt;
  return found && found == TrailerOf(key, version, into);
}

bool DiskCache::Read(const Key& key, uint64_t version, MutableBytes into) {
  const Descriptor file(
      openat(folder_.get(), NameOf(key).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file.valid()) return false;
  const std::array parts = {iovec{into.data(), into.size()}};
  const std::optional<Trailer> found = ReadEntry(file, parts, /*flags=*/0);
  if (found && found == TrailerOf(key, version, parts)) return true;
  struct stat status = {};
  const bool is_being_written = found == Trailer() && fstat(file.get(), &status) == 0 &&
                                std::abs(std::time(nullptr) - status.st_mtime) < 10;
  if (!is_being_written) {
    threads_.Write(0, [self = shared_from_this(), key] {
      self->space_->Remove(self->folder_, NameOf(key));
      self->full_until_ = Clock::time_point();
    });
  }
  return false;
}

void DiskCache::Write(const Key& key, uint64_t version, Bytes bytes,
                      std::shared_ptr<const void> owner) {
  const int64_t room = std::ssize(bytes) + 256;
  if (is_full() || bytes.size() > kMostEntryBytes || !threads_.TakeWriteRoom(room)) return;
  threads_.Write(room, [self = shared_from_this(), key, version, bytes, owner = std::move(owner)] {
    self->WriteNow(key, version, bytes);
  });
}

void DiskCache::WriteNow(const Key& key, uint64_t version, Bytes bytes) {
  if (is_full()) return;
  const size_t size = bytes.size() + sizeof(Trailer);
  const absl::StatusOr<Descriptor> file =
      space_->Create(folder_, NameOf(key), static_cast<int64_t>(size));
  if (absl::IsResourceExhausted(file.status())) full_until_ = Clock::now() + 1s;
  if (!file.ok()) return;
  const iovec content = {const_cast<std::byte*>(bytes.data()), bytes.size()};
  Trailer trailer = TrailerOf(key, version, {&content, 1});
  const std::array parts = {content, iovec{&trailer, sizeof trailer}};
  if (std::cmp_not_equal(pwritev(file->get(), parts.data(), 2, 0), size))
    space_->Remove(folder_, NameOf(key));
}

}  // namespace chunkfeed::server
