// What the kernel has cached is copied on the calling thread: that spreads the copies over all
// cores, and leaves the bytes in the core that will decode them. The rest goes to a Disk.
#include "server/storage/local/local_object.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <utility>

#include <mutex>
#include "server/runtime/countdown.h"
#include "server/storage/local/confined_folder.h"
#include "server/storage/local/merged_read.h"

namespace chunkfeed::server {
namespace {

// Large ranges are split, so that they too keep a device's queue full.
constexpr int64_t kMostReadBytes = 2 * kMiB;

// Any failure is left for the disk to meet and report.
void CopyFromPageCache(int fd, MergedRead& read) {
  const ssize_t count =
      preadv2(fd, read.into.data(), static_cast<int>(read.into.size()), read.offset, RWF_NOWAIT);
  if (count > 0) read.Advance(count);
}

class LocalObject final : public Object {
 public:
  LocalObject(LocalIo& io, Descriptor descriptor, const FileStamp& stamp, uint64_t dataset,
              bool was_cached)
      : Object(stamp.Info().version),
        io_(io),
        descriptor_(std::move(descriptor)),
        stamp_(stamp),
        dataset_(dataset),
        was_cached_(was_cached) {}

  ~LocalObject() override {
    if (!is_remote()) return;
    io_.threads.Post({dataset_}, [closed = std::move(descriptor_), direct = std::move(direct_)] {});
  }

  void Read(std::vector<Extent> extents, const ReadHints& hints, Done done) const override {
    // A FUSE daemon has caches of its own, and decides for itself about the kernel's.
    const bool direct = hints.bypass_cache && stamp_.mount != Mount::kFuse;
    if (!direct || !is_remote())
      return Start(std::move(extents), hints, direct && OpenDirect(), std::move(done));
    io_.threads.Post(hints.requester,
                     [this, extents = std::move(extents), hints, done = std::move(done)]() mutable {
                       Start(std::move(extents), hints, OpenDirect(), std::move(done));
                     });
  }

  absl::Status ReadBlocking(int64_t offset, MutableBytes into) const override {
    while (!into.empty()) {
      const iovec rest = {into.data(), into.size()};
      const ssize_t count = preadv2(fd(), &rest, 1, offset, 0);
      if (count == 0) return ChangedError();
      if (count < 0 && errno == EINTR) continue;
      if (count < 0)
        return Unusable("cannot read byte {}: {}", offset, MessageOf(SystemError(errno)));
      offset += count;
      into = into.subspan(count);
    }
    return absl::OkStatus();
  }

  bool TryRead(int64_t offset, std::span<const iovec> into, bool check) const override {
    ssize_t bytes = 0;
    for (const iovec& part : into) bytes += static_cast<ssize_t>(part.iov_len);
    return tries_page_cache() &&
           preadv2(fd(), into.data(), static_cast<int>(into.size()), offset, RWF_NOWAIT) == bytes &&
           (!check || CheckUnchanged().ok());
  }

  void StartPreload() const override { posix_fadvise(fd(), 0, 0, POSIX_FADV_WILLNEED); }

  // Writing to a page that is dirty already moves no time. The kernel cleans a page within about
  // half a minute, and the next write is dated again.
  bool MayChangeUnseen() const override {
    constexpr int64_t kDirtyNs = 120'000'000'000;
    if (stamp_.modified_ns < WallClockNs() - kDirtyNs) return false;
    // A lease is refused while anyone has the file open for writing, and to all but its owner. The
    // signal for breaking one is changed to one that does nothing.
    return is_remote() || fcntl(fd(), F_SETSIG, SIGURG) != 0 ||
           fcntl(fd(), F_SETLEASE, F_RDLCK) != 0 || fcntl(fd(), F_SETLEASE, F_UNLCK) != 0;
  }

 private:
  // The reads of one call that had to go to a disk.
  struct Pending {
    Requester requester;
    Countdown reads;
  };

  int fd() const { return descriptor_.get(); }
  bool is_remote() const { return stamp_.mount != Mount::kLocal; }
  bool tries_page_cache() const { return io_.page_cache_first && !is_remote(); }

  // A read may have been torn if the file has been written since it was opened.
  absl::Status CheckUnchanged() const {
    CF_ASSIGN_OR_RETURN(const FileStamp now, FileStamp::Of(fd()));
    return now.SameSizeAndTime(stamp_) ? absl::OkStatus() : ChangedError();
  }

  // A second descriptor, since metadata is read through the page cache.
  bool OpenDirect() const {
    std::call_once(direct_opened_, [this] {
      direct_ = Descriptor(open(ProcPath(descriptor_).c_str(), O_RDONLY | O_DIRECT | O_CLOEXEC));
    });
    return direct_.valid();
  }

  void Start(std::vector<Extent> extents, const ReadHints& hints, bool direct, Done done) const {
    const int64_t most_bytes = direct ? DirectDisk::kMostBytes : kMostReadBytes;
    std::vector<std::unique_ptr<MergedRead>> for_disk;
    MergedRead read;
    const auto flush = [&] {
      if (tries_page_cache() && !direct && !read.into.empty()) CopyFromPageCache(fd(), read);
      if (!read.into.empty())
        for_disk.push_back(std::make_unique<MergedRead>(std::exchange(read, {})));
    };
    std::ranges::sort(extents, {}, &Extent::offset);
    for (Extent rest : extents) {
      while (!rest.into.empty()) {
        const int64_t bytes = std::min(std::ssize(rest.into), most_bytes);
        const Extent part = {rest.offset, rest.into.first(bytes)};
        if (!read.CanAppend(part, most_bytes)) flush();
        read.Append(part);
        rest = {rest.offset + bytes, rest.into.subspan(bytes)};
      }
    }
    flush();
    if (for_disk.empty()) return done(is_remote() ? absl::OkStatus() : CheckUnchanged());

    // Where opening had to wait, so may the check, and it must not on the thread that drives the
    // ring.
    auto check = [this, requester = hints.requester,
                  done = std::move(done)](absl::Status status) mutable {
      if (was_cached_) return done(status.ok() ? CheckUnchanged() : std::move(status));
      io_.threads.Post(requester,
                       [this, status = std::move(status), done = std::move(done)]() mutable {
                         done(status.ok() ? CheckUnchanged() : std::move(status));
                       });
    };
    const std::shared_ptr<Pending> pending(
        new Pending{hints.requester, Countdown(std::move(check))});
    pending->reads.Add(std::ssize(for_disk));
    for (std::unique_ptr<MergedRead>& next : for_disk)
      ReadFromDisk(pending, std::move(next), direct);
    pending->reads.End();
  }

  void ReadFromDisk(const std::shared_ptr<Pending>& pending, std::unique_ptr<MergedRead> read,
                    bool direct) const {
    Disk& disk = direct ? (is_remote() ? io_.remote_direct_disk : io_.direct_disk)
                        : *(is_remote() ? io_.remote_disk : io_.disk);
    const MergedRead& range = *read;
    auto done = [this, pending, read = std::move(read), direct](int64_t result) mutable {
      // Some file systems open with O_DIRECT, and then refuse to read so.
      if (result == -EINVAL && direct) return ReadFromDisk(pending, std::move(read), false);
      if (result == 0) return pending->reads.End(EndsEarlyError(read->offset, read->end));
      if (result < 0 && result != -EINTR) {
        // Not kNotFound even for ENOENT, which some network file systems give here.
        return pending->reads.End(Unusable("cannot read bytes {} to {}: {}", read->offset,
                                           read->end,
                                           MessageOf(SystemError(static_cast<int>(-result)))));
      }
      read->Advance(std::max<int64_t>(result, 0));
      read->into.empty() ? pending->reads.End() : ReadFromDisk(pending, std::move(read), direct);
    };
    disk.Read({direct ? direct_.get() : fd(), range.offset, range.into, pending->requester,
               std::move(done)});
  }

  LocalIo& io_;
  Descriptor descriptor_;
  const FileStamp stamp_;
  const uint64_t dataset_;
  const bool was_cached_;
  mutable std::once_flag direct_opened_;
  mutable Descriptor direct_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Object>> NewLocalObject(LocalIo& io, Descriptor descriptor,
                                                       const FileStamp& stamp, uint64_t dataset,
                                                       bool was_cached) {
  if (stamp.is_folder()) return Unusable("it is a folder, not a file");
  if (!S_ISREG(stamp.mode)) return Unusable("it is not a regular file");
  return std::make_unique<LocalObject>(io, std::move(descriptor), stamp, dataset, was_cached);
}

}  // namespace chunkfeed::server
