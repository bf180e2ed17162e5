#include "server/read/dataset_snapshot.h"

#include <algorithm>
#include <atomic>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "server/runtime/parallel_for.h"

namespace chunkfeed::server {
namespace {

// What starting an epoch may spend on telling harmless changes from others: about a millisecond
// for the stamps, and five for the listings.
constexpr int64_t kMostStamped = 1024;
constexpr int64_t kMostListed = 16'384;

std::vector<std::string> FirstNames(const Field& field, int64_t most) {
  std::vector<std::string> names;
  absl::flat_hash_set<int64_t> seen;
  const int64_t chunks = std::min(field.chunks(), 16 * most);
  for (int64_t chunk = 0; chunk < chunks && std::ssize(seen) < most; ++chunk) {
    const int64_t file = field.store->FileOf(chunk);
    if (!seen.insert(file).second) continue;
    if (field.FolderOf(file) == field.FolderOf(0)) names.push_back(field.store->PathOf(file));
  }
  return names;
}

std::vector<absl::Status> LoadStores(const Storage& storage, std::span<const Field> fields) {
  std::vector<absl::Status> statuses(fields.size());
  ParallelFor(std::ssize(fields), [&](int64_t i) {
    statuses[i] = fields[i].store->LoadReferences(storage);
    return true;
  });
  return statuses;
}

bool HasTarget(const std::optional<Reference>& reference) {
  return !reference || reference->kind == Reference::Kind::kImmutable ||
         reference->kind == Reference::Kind::kChecked;
}

bool IsImmutable(const std::optional<Reference>& reference) {
  return reference && reference->kind == Reference::Kind::kImmutable;
}

absl::StatusOr<std::unique_ptr<Object>> Follow(const std::optional<Reference>& reference,
                                               absl::StatusOr<std::unique_ptr<Object>> target) {
  return reference && target.ok() ? reference->Open(*std::move(target)) : std::move(target);
}

// 0 stands for a missing file.
bool HasRevision(const absl::StatusOr<std::unique_ptr<Object>>& object, uint64_t revision) {
  return object.ok() && (*object ? (*object)->version().revision : 0) == revision;
}

}  // namespace

DatasetSnapshot::DatasetSnapshot(const Storage& storage, std::span<const Field> fields, Use use,
                                 SnapshotOptions options)
    : fields_(fields),
      options_(std::move(options)),
      loaded_(LoadStores(storage, fields)),
      first_(Take(storage, use, options_.time_ns)),
      early_(use == Use::kEarly) {}

std::unique_ptr<Snapshot> DatasetSnapshot::Take(const Storage& storage, Use use,
                                                int64_t opened_ns) const {
  SnapshotOptions options = options_;
  options.time_ns = use == Use::kGlance ? INT64_MAX : opened_ns;
  int64_t listed = 0;
  for (size_t i = 0; i < fields_.size(); ++i) {
    const Field& field = fields_[i];
    if (field.chunks() == 0 || !loaded_[i].ok()) continue;
    SnapshotOptions::Use& next = options.uses.emplace_back(
        SnapshotOptions::Use{field.FolderOf(0), field.chunks(), field.store->PathOf(0)});
    // A manifest says which chunks there are.
    if (use != Use::kEpoch || field.store->ReferenceOf(0)) continue;
    next.first_names = FirstNames(field, CeilDiv(kMostStamped, std::ssize(fields_)));
    next.worth_listing = !field.fill.empty() && field.chunks() <= kMostListed - listed;
    listed += next.worth_listing ? field.chunks() : 0;
  }
  return storage.TakeSnapshot(options);
}

absl::StatusOr<std::unique_ptr<Object>> DatasetSnapshot::Open(size_t field, int64_t file) {
  CF_RETURN_IF_ERROR(loaded_[field]);
  const std::optional<Reference> reference = fields_[field].store->ReferenceOf(file);
  while (HasTarget(reference)) {
    Snapshot* snapshot = current_;
    absl::StatusOr<std::unique_ptr<Object>> opened =
        snapshot->Open(fields_[field].FolderOf(file), fields_[field].store->PathOf(file));
    if (Note(*snapshot, field, file, opened)) return Follow(reference, std::move(opened));
  }
  return Follow(reference, nullptr);
}

std::unique_ptr<Object> DatasetSnapshot::TryOpen(size_t field, int64_t file) {
  if (!loaded_[field].ok()) return nullptr;
  const std::optional<Reference> reference = fields_[field].store->ReferenceOf(file);
  if (!HasTarget(reference)) return Follow(reference, nullptr).value_or(nullptr);
  Snapshot* snapshot = current_;
  absl::StatusOr<std::unique_ptr<Object>> opened =
      snapshot->TryOpen(fields_[field].FolderOf(file), fields_[field].store->PathOf(file));
  if (*opened == nullptr || !Note(*snapshot, field, file, opened)) return nullptr;
  return Follow(reference, std::move(opened)).value_or(nullptr);
}

bool DatasetSnapshot::OpensByRequest(size_t field, int64_t file) const {
  const Field& own = fields_[field];
  return may_open_by_request_ && loaded_[field].ok() && HasTarget(own.store->ReferenceOf(file)) &&
         first_->OpensByRequest(own.FolderOf(file), own.store->PathOf(file));
}

void DatasetSnapshot::OpenByRequest(size_t field, int64_t file, const OpenHints& hints,
                                    Snapshot::Opened opened) {
  const std::optional<Reference> reference = fields_[field].store->ReferenceOf(file);
  OpenHints target = hints;
  if (reference) target.first_read = reference->Translate(hints.first_read);
  if (IsImmutable(reference))
    target.immutable_bytes = reference->range.offset + reference->range.bytes;
  Snapshot* snapshot = current_;
  snapshot->OpenByRequest(
      fields_[field].FolderOf(file), fields_[field].store->PathOf(file), target,
      [this, snapshot, field, file, hints, reference,
       opened = std::move(opened)](absl::StatusOr<std::unique_ptr<Object>> object) mutable {
        (IsImmutable(reference) && object.ok()) || Note(*snapshot, field, file, object)
            ? opened(Follow(reference, std::move(object)))
            : Recheck(field, file, hints, std::move(object), std::move(opened));
      });
}

// For a request that was under way when the epoch began. Its bytes are fetched again only if the
// file has changed.
void DatasetSnapshot::Recheck(size_t field, int64_t file, const OpenHints& hints,
                              absl::StatusOr<std::unique_ptr<Object>> early,
                              Snapshot::Opened opened) {
  if (!early.ok() || *early == nullptr) return OpenByRequest(field, file, hints, std::move(opened));
  confirmed_->OpenByRequest(
      fields_[field].FolderOf(file), fields_[field].store->PathOf(file), {hints.requester},
      [this, field, file, hints, early = std::move(early),
       opened = std::move(opened)](const auto& now) mutable {
        HasRevision(now, (*early)->version().revision)
            ? opened(Follow(fields_[field].store->ReferenceOf(file), std::move(early)))
            : OpenByRequest(field, file, hints, std::move(opened));
      });
}

bool DatasetSnapshot::Note(const Snapshot& used, size_t field, int64_t file,
                           const absl::StatusOr<std::unique_ptr<Object>>& opened) {
  if (!early_) return &used == current_;
  const Object* object = opened.ok() ? opened->get() : nullptr;
  const uint64_t revision = object != nullptr ? object->version().revision : 0;
  const bool unsure =
      !opened.ok() || (object != nullptr && fields_[field].mappable() && object->MayChangeUnseen());
  const MutexLock lock(mutex_);
  if (!early_) return false;
  failed_ = failed_ || unsure ||
            revisions_.try_emplace({field, file}, revision).first->second != revision;
  return true;
}

std::future<bool> DatasetSnapshot::BeginEpoch(const Storage& storage, int64_t time_ns) {
  CF_CHECK(early_);
  confirmed_ = Take(storage, Use::kEpoch, time_ns);
  if (options_.counters == nullptr || options_.counters->disk_cache_hits == 0)
    return CheckNoted(storage, time_ns);
  // The new snapshot gives nothing from the disk cache until its listing has come, so the first
  // serves meanwhile.
  auto check_rest = [this, &storage, time_ns,
                     so_far = CheckNoted(storage, std::nullopt)]() mutable {
    return so_far.get() && CheckNoted(storage, time_ns).get();
  };
  return std::async(std::launch::deferred, std::move(check_rest));
}

// Whether the files noted since the last call are unchanged. With `epoch_ns`, reading goes over to
// the new snapshot first, so that no more are noted.
std::future<bool> DatasetSnapshot::CheckNoted(const Storage& storage,
                                              std::optional<int64_t> epoch_ns) {
  std::promise<bool> answered;
  std::future<bool> unchanged = answered.get_future();
  const auto answers = std::make_shared<Countdown>(
      [answered = std::move(answered)](const absl::Status& status) mutable {
        answered.set_value(status.ok());
      });
  Revisions noted;
  bool failed = false;
  {
    const MutexLock lock(mutex_);
    if (epoch_ns) {
      time_ns_ = *epoch_ns;
      current_ = confirmed_.get();
      early_ = false;
    }
    failed = failed_;
    noted.assign(revisions_.begin(), revisions_.end());
    revisions_ = {};
  }
  answers->End(!failed && CheckRevisions(storage, noted, answers) ? absl::OkStatus()
                                                                  : ChangedError());
  return unchanged;
}

// False if a file is known to have changed. A bucket's files are added to `answers` instead, and
// are all asked for at once, so that a listing can answer for them.
bool DatasetSnapshot::CheckRevisions(const Storage& storage, const Revisions& noted,
                                     const std::shared_ptr<Countdown>& answers) {
  std::atomic<bool> unchanged = true;
  ParallelFor(std::ssize(noted), [&](int64_t i) {
    const auto& [field, file] = noted[i].first;
    const Folder& folder = fields_[field].FolderOf(file);
    const std::string name = fields_[field].store->PathOf(file);
    const uint64_t revision = noted[i].second;
    if (!confirmed_->OpensByRequest(folder, name)) {
      if (!storage.HasRevision(JoinPath(folder.path, name), revision)) unchanged = false;
      return unchanged.load();
    }
    answers->Add();
    confirmed_->OpenByRequest(folder, name, {}, [answers, revision](const auto& object) {
      answers->End(HasRevision(object, revision) ? absl::OkStatus() : ChangedError());
    });
    return true;
  });
  return unchanged;
}

}  // namespace chunkfeed::server
