#include "server/remote/remote_storage.h"

#include <algorithm>
#include <cerrno>
#include <map>
#include <utility>

#include "absl/time/clock.h"
#include "common/size.h"
#include "common/text.h"
#include "server/remote/buckets.h"
#include "server/remote/remote_folders.h"
#include "server/remote/remote_object.h"
#include "server/remote/remote_snapshot.h"

namespace chunkfeed::server {
namespace {

// All of most metadata files, and most footers.
constexpr ByteRange kTail = {-64 * kKiB, 64 * kKiB};
// That one call remembers. Only the first few objects that it asks for are asked for again.
constexpr size_t kMostReplies = 4;

Place ParentOf(const Place& place) { return {place.bucket, ParentPath(place.key)}; }
std::string NameOf(const Place& place) { return place.key.substr(place.key.rfind('/') + 1); }

// A prefix has no version.
PathInfo FolderAt(const Place& place) {
  return {/*is_folder=*/true, place.id() | 1, {.revision = 1, .settled = false}};
}

PathInfo FileAt(const Place& place, const ObjectState& state) {
  return {/*is_folder=*/false, place.id() | 1, VersionOf(place, state)};
}

class RemoteStorage final : public Storage {
 public:
  explicit RemoteStorage(std::shared_ptr<Buckets> buckets) : buckets_(std::move(buckets)) {}

  absl::StatusOr<PathInfo> Stat(const std::string& path) const override {
    CF_ASSIGN_OR_RETURN(const Place place, buckets_->Find(path));
    if (place.key.empty() || path.ends_with('/')) return StatFolder(path);
    // Such names are asked for in turn, and one listing answers for them all.
    if (IsMark(place) || NameOf(place)[0] == '.') folders_.Glance(ParentOf(place));
    if (std::optional<absl::StatusOr<PathInfo>> known = Recall(place)) return *known;
    const FetchResult file =
        Fetch(place, IsMark(place) ? kTail : kFirstByte);  // a mark is read next
    if (absl::IsUnavailable(file.status())) return file.status();
    // Another thread may have listed its folder meanwhile.
    if (auto known = absl::IsNotFound(file.status()) ? Recall(place) : std::nullopt) return *known;
    // Some tools and servers give a folder an empty object, or a page that lists it.
    const bool is_file = file.ok() && (*file)->state.size > 0 && !(*file)->state.is_web_page;
    const bool cannot_be_folder = IsMark(place) && NameOf(place).find('.') != std::string::npos;
    if (!is_file && !cannot_be_folder) {
      CF_ASSIGN_OR_RETURN(const bool is_folder, IsFolder(place));
      if (is_folder) return FolderAt(place);
      const absl::Status listing = folders_.Glance(place)->status;
      if (absl::IsNotFound(file.status()) && !listing.ok()) {
        return absl::NotFoundError(fmt::format("{}; if it is a folder, that cannot be listed: {}",
                                               MessageOf(file.status()), MessageOf(listing)));
      }
    }
    CF_RETURN_IF_ERROR(file.status());
    return FileAt(place, (*file)->state);
  }

  // One that cannot be listed is taken to be there.
  absl::StatusOr<PathInfo> StatFolder(const std::string& path) const override {
    CF_ASSIGN_OR_RETURN(const Place place, buckets_->Find(path));
    const auto contents = folders_.Glance(place);
    if (absl::IsPermissionDenied(contents->status)) return FolderAt(place);
    CF_RETURN_IF_ERROR(contents->status);
    if (contents->is_complete() && !contents->has_keys && !place.key.empty())
      return SystemError(ENOENT);
    return FolderAt(place);
  }

  absl::StatusOr<std::vector<FolderEntry>> List(const std::string& path,
                                                size_t most) const override {
    CF_ASSIGN_OR_RETURN(const Place place, buckets_->Find(path));
    return folders_.List(place, most);
  }

  absl::StatusOr<std::unique_ptr<Object>> Open(const std::string& path) const override {
    CF_ASSIGN_OR_RETURN(const Place place, buckets_->Find(path));
    if (place.key.empty()) return SystemError(EISDIR);
    if (const auto known = Recall(place); known && !known->ok()) return known->status();
    CF_ASSIGN_OR_RETURN(std::shared_ptr<const Fetched> tail, Fetch(place, kTail));
    const Version version = VersionOf(place, tail->state);
    return NewRemoteObject({place, caller_, std::move(tail)}, version);
  }

  std::unique_ptr<Snapshot> TakeSnapshot(const SnapshotOptions& options) const override {
    return NewRemoteSnapshot(buckets_, options);
  }

  int64_t Now() const override { return absl::GetCurrentTimeNanos(); }
  bool is_remote() const override { return true; }

  std::string Warning() const override {
    const RemoteOptions& options = buckets_->options();
    if (options.disk_cache.empty()) return "";
    const absl::Status status = CacheSpace::Open(options.disk_cache, 0).status();
    if (status.ok()) return "";
    return Printable(
        fmt::format("the disk cache in {} is not used: {}", options.disk_cache, MessageOf(status)));
  }

 private:
  bool IsMark(const Place& place) const {
    return std::ranges::count(buckets_->options().folder_marks, NameOf(place)) > 0;
  }

  // What is known from its folder, if anything.
  std::optional<absl::StatusOr<PathInfo>> Recall(const Place& place) const {
    const std::string name = NameOf(place);
    if (const auto contents = folders_.Recall(ParentOf(place))) {
      // Without an ETag, a listing's version would differ from a reply's.
      if (const auto file = contents->files.find(name); file != contents->files.end())
        return file->second.etag != 0 ? std::optional(FileAt(place, file->second)) : std::nullopt;
      if (contents->folders.contains(name)) return FolderAt(place);
      if (contents->is_complete()) return SystemError(ENOENT);
    }
    const auto marks = IsMark(place) ? folders_.RecallMarks(ParentOf(place)) : nullptr;
    if (marks == nullptr || !marks->status.ok() || marks->files.empty()) return std::nullopt;
    if (marks->files.contains(name)) return FileAt(place, marks->files.at(name));
    const bool is_absent = marks->absent.contains(name) && name.find('.') != std::string::npos;
    return is_absent ? std::optional(SystemError(ENOENT)) : std::nullopt;
  }

  // A server that will not list may refuse a missing key. A mark is taken to be missing if another
  // beside it can be read.
  FetchResult Fetch(const Place& place, ByteRange range) const {
    FetchResult result = FetchOnce(place, range);
    const bool is_missing = absl::IsPermissionDenied(result.status()) && IsMark(place) &&
                            absl::IsPermissionDenied(folders_.Glance(ParentOf(place))->status) &&
                            !folders_.FindMarks(ParentOf(place))->files.empty();
    return is_missing ? SystemError(ENOENT) : result;
  }

  // Opening a dataset asks several times for its folder's key, which is no object, and its mark.
  FetchResult FetchOnce(const Place& place, ByteRange range) const {
    const std::pair key(place.id(), range.offset);
    if (const MutexLock lock(mutex_); replies_.contains(key)) return replies_.at(key);
    FetchResult result =
        FetchBlocking({place, caller_, range, Priority::kDemand, /*is_metadata=*/true});
    const bool comes_again = result.ok() ? IsMark(place) : absl::IsNotFound(result.status());
    const MutexLock lock(mutex_);
    if (comes_again && replies_.size() < kMostReplies) replies_.emplace(key, result);
    return result;
  }

  absl::StatusOr<bool> IsFolder(const Place& place) const {
    auto contents = folders_.Glance(place);
    if (absl::IsPermissionDenied(contents->status)) contents = folders_.FindMarks(place);
    CF_RETURN_IF_ERROR(contents->status);
    return contents->has_keys || !contents->next.empty() || !contents->files.empty();
  }

  const std::shared_ptr<Buckets> buckets_;
  const std::shared_ptr<Caller> caller_ = std::make_shared<Caller>();
  mutable RemoteFolders folders_{buckets_->options(), caller_, buckets_->pool().page_starts};
  mutable Mutex mutex_;
  mutable std::map<std::pair<uint64_t, int64_t>, FetchResult> replies_ ABSL_GUARDED_BY(mutex_);
};

class RemoteImpl final : public Remote {
 public:
  explicit RemoteImpl(const RemoteLimits& limits) : limits_(limits) {}

  absl::StatusOr<std::unique_ptr<Storage>> Open(RemoteOptions options) override {
    const MutexLock lock(mutex_);
    if (!pool_) {
      CF_ASSIGN_OR_RETURN(std::unique_ptr<HttpClient> http,
                          HttpClient::Start(limits_.threads, limits_.connections));
      pool_.emplace(limits_, std::move(http), totals_);
    }
    CF_ASSIGN_OR_RETURN(std::shared_ptr<Buckets> buckets,
                        Buckets::Open(*pool_, std::move(options)));
    return std::make_unique<RemoteStorage>(std::move(buckets));
  }

  const RequestCounters& totals() const override { return totals_; }

 private:
  const RemoteLimits limits_;
  RequestCounters totals_;
  Mutex mutex_;
  std::optional<BucketPool> pool_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

std::unique_ptr<Remote> NewRemote(const RemoteLimits& limits) {
  return std::make_unique<RemoteImpl>(limits);
}

}  // namespace chunkfeed::server
