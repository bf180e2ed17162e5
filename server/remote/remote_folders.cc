#include "server/remote/remote_folders.h"

#include <cerrno>
#include <future>
#include <utility>

#include "server/remote/folder_pages.h"

namespace chunkfeed::server {
namespace {

constexpr int64_t kGlanceKeys = 128;
constexpr size_t kMostNames = 20'000'000;
constexpr int64_t kMostPages = 100'000;
// Names, at about 150 bytes each.
constexpr size_t kMostRemembered = 100'000;

void AddEntries(const RemoteFolders::Contents& page, std::vector<FolderEntry>& entries) {
  for (const std::string& name : page.folders) {
    if (name[0] != '.') entries.push_back({name, /*is_folder=*/true});
  }
  for (const auto& [name, state] : page.files) {
    if (name[0] != '.') entries.push_back({name});
  }
}

RemoteFolders::Contents ContentsOf(const Place& folder, const absl::StatusOr<FetchedPage>& listed) {
  const std::string prefix = folder.key.empty() ? "" : folder.key + '/';
  // A 404 here is not about a key.
  if (absl::IsNotFound(listed.status()))
    return {Unusable("there is no bucket {} (HTTP 404)", folder.bucket->origin)};
  if (!listed.ok()) return {listed.status()};
  const ListPage& page = listed->page;
  RemoteFolders::Contents contents = {.has_keys = !page.objects.empty() || !page.prefixes.empty(),
                                      .next = page.next};
  // Empty for a key that is no name in this folder, such as the marker of the folder itself.
  const auto name_of = [&](std::string_view key) {
    const bool is_inside =
        key.starts_with(prefix) && key.find('/', prefix.size()) == std::string::npos;
    return std::string(is_inside ? key.substr(prefix.size()) : "");
  };
  for (const std::string_view key : page.prefixes)
    contents.folders.insert(name_of(key.substr(0, key.size() - 1)));
  for (const ListedObject& object : page.objects) {
    const std::string name = name_of(object.key);
    if (object.size > 0 || !contents.folders.contains(name))
      contents.files[name] = listed->StateOf(object);
  }
  contents.folders.erase("");
  contents.files.erase("");
  return contents;
}

}  // namespace

void RemoteFolders::Remember(Memory& memory, const Place& folder,
                             std::shared_ptr<const Contents> contents) {
  const size_t names = contents->files.size() + contents->folders.size() + 1;
  const MutexLock lock(mutex_);
  if ((remembered_ += names) > kMostRemembered) {
    listings_.clear();
    marks_.clear();
    remembered_ = names;
  }
  memory[folder.id()] = std::move(contents);
}

std::shared_ptr<const RemoteFolders::Contents> RemoteFolders::AwaitListing(
    MutexLock& lock, const Place& folder) const {
  while (glancing_.contains(folder.id())) lock.Wait(glanced_);
  const auto found = listings_.find(folder.id());
  return found == listings_.end() ? nullptr : found->second;
}

std::shared_ptr<const RemoteFolders::Contents> RemoteFolders::Recall(const Place& folder) const {
  MutexLock lock(mutex_);
  return AwaitListing(lock, folder);
}

std::shared_ptr<const RemoteFolders::Contents> RemoteFolders::RecallMarks(
    const Place& folder) const {
  const MutexLock lock(mutex_);
  const auto found = marks_.find(folder.id());
  return found == marks_.end() ? nullptr : found->second;
}

std::shared_ptr<const RemoteFolders::Contents> RemoteFolders::Glance(const Place& folder) {
  {
    MutexLock lock(mutex_);
    if (auto known = AwaitListing(lock, folder)) return known;
    glancing_.insert(folder.id());
  }
  auto contents = std::make_shared<const Contents>(
      ContentsOf(folder, AskForPage(folder, caller_, "", kGlanceKeys).get()));
  Remember(listings_, folder, contents);
  const MutexLock lock(mutex_);
  glancing_.erase(folder.id());
  glanced_.notify_all();
  return contents;
}

absl::StatusOr<std::vector<FolderEntry>> RemoteFolders::List(const Place& folder, size_t most) {
  Contents all = *Glance(folder);
  CF_RETURN_IF_ERROR(all.status);
  std::vector<FolderEntry> entries;
  FolderPages rest(folder, caller_, page_starts_);
  if (!all.next.empty()) {
    for (const auto& [name, state] : all.files) rest.NoteSeen(JoinPath(folder.key, name));
    for (const std::string& name : all.folders) rest.NoteSeen(JoinPath(folder.key, name) + '/');
  }
  AddEntries(all, entries);
  int64_t pages = 1;
  for (; !all.next.empty() && entries.size() < most; ++pages) {
    if (pages == kMostPages || entries.size() > kMostNames)
      return TooLarge("the folder has over {} names or {} pages of them", kMostNames, kMostPages);
    Contents page = ContentsOf(folder, rest.Next(all.next));
    CF_RETURN_IF_ERROR(page.status);
    if (std::exchange(all.next, page.next) == page.next && !rest.was_asked_early())
      return Unusable("the server gives the same page of a listing again and again");
    if (options_.on_listed &&
        !options_.on_listed(std::ssize(page.files) + std::ssize(page.folders)))
      return absl::CancelledError("the client has gone");
    AddEntries(page, entries);
    all.has_keys = all.has_keys || page.has_keys;
    if (entries.size() > kMostRemembered / 2) continue;
    all.files.merge(page.files);
    all.folders.merge(page.folders);
  }
  if (!all.has_keys && !folder.key.empty()) return SystemError(ENOENT);
  if (pages > 1 && entries.size() <= kMostRemembered / 2)
    Remember(listings_, folder, std::make_shared<const Contents>(std::move(all)));
  entries.resize(std::min(entries.size(), most));
  return entries;
}

std::shared_ptr<const RemoteFolders::Contents> RemoteFolders::FindMarks(const Place& folder) {
  if (std::shared_ptr<const Contents> known = RecallMarks(folder)) return known;
  const std::vector<std::string>& names = options_.folder_marks;
  std::vector<std::future<FetchResult>> results;
  for (const std::string& name : names) {
    std::promise<FetchResult> promise;
    results.push_back(promise.get_future());
    Fetch(
        {{folder.bucket, JoinPath(folder.key, name)}, caller_, kFirstByte, Priority::kDemand, true},
        [promise = std::move(promise)](FetchResult result) mutable {
          promise.set_value(std::move(result));
        });
  }
  const auto contents = std::make_shared<Contents>();
  for (size_t i = 0; i < names.size(); ++i) {
    const FetchResult result = results[i].get();
    if (result.ok() && !(*result)->state.is_web_page) contents->files[names[i]] = (*result)->state;
    if (absl::IsNotFound(result.status()) || absl::IsPermissionDenied(result.status()))
      contents->absent.insert(names[i]);
    if (absl::IsUnavailable(result.status())) contents->status = result.status();
  }
  Remember(marks_, folder, contents);
  return contents;
}

}  // namespace chunkfeed::server
