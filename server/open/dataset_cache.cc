#include "server/open/dataset_cache.h"

#include <algorithm>
#include <utility>

namespace chunkfeed::server {
namespace {

constexpr size_t kMostEntries = 256;

std::string KeyOf(const Location& location, std::span<const std::string> wanted) {
  std::string key = fmt::format("{} {} {} {}", location.options.concat, location.keeps_packed,
                                location.dict.size(), location.access_hash);
  const auto add = [&](const std::string& first, std::span<const std::string> rest) {
    key += fmt::format(" {}:{} {}", first.size(), first, rest.size());
    for (const std::string& text : rest) key += fmt::format(" {}:{}", text.size(), text);
  };
  add(location.spec.path, location.spec.list);
  for (const auto& [name, spec] : location.dict) {
    add(name, {});
    add(spec.path, spec.list);
  }
  for (const auto& [name, text] : location.options.Describe()) add(name, {&text, 1});
  add(location.revision.name, wanted);
  for (const auto& [repository, id] : location.revision.snapshots) add(repository, {&id, 1});
  for (const auto* some : {&location.coordinates.needed, &location.coordinates.if_quick}) {
    add("coordinates", {});
    for (const Dimension& dimension : *some) {
      const int* axis = std::get_if<int>(&dimension);
      add(axis ? fmt::format("axis {}", *axis) : "name " + std::get<std::string>(dimension), {});
    }
  }
  return key;
}

}  // namespace

absl::StatusOr<Dataset> DatasetCache::Open(const ReadContext& context, const Location& location,
                                           std::span<const std::string> wanted, Progress& progress,
                                           Freshness freshness) {
  const std::string key = KeyOf(location, wanted);
  for (bool waited = false;; waited = true) {
    const int64_t now_ns = context.storage.Now();
    const std::shared_ptr<const Entry> known = Find(key);
    const bool is_checked = freshness == Freshness::kCurrent;
    if (known && (!is_checked || AllHold(known->observations, context.storage, progress))) {
      Dataset dataset = known->dataset;
      const MutexLock lock(mutex_);
      if (is_checked) known->confirmed_ns = now_ns;
      dataset.opened_ns = known->confirmed_ns;
      return dataset;
    }
    {
      const MutexLock lock(mutex_);
      // Another call may have opened it afresh while `known` was being checked.
      const auto latest = std::ranges::find(entries_, key, &Entry::key);
      if (!waited && latest != entries_.end() && *latest != known) continue;
      // Only one wait, or the ranks would open a dataset that cannot be kept one after another.
      if (opening_.try_emplace(key, &progress).second || waited) break;
    }
    AwaitOther(key, progress);
  }

  RecordingStorage recording(context.storage, progress);
  absl::StatusOr<Dataset> dataset = OpenDataset({context.resources, recording}, location, wanted);
  if (const absl::Status outage = recording.outage(); !outage.ok())
    dataset = Within(location.dict.empty() ? location.spec.Name() : location.dict[0].second.Name(),
                     outage);
  std::optional<std::vector<Observation>> observations = recording.TakeObservations();
  std::shared_ptr<Entry> entry;
  if (dataset.ok() && observations) {
    entry = std::make_shared<Entry>(
        Entry{key, *dataset, *std::move(observations), std::ssize(key) + dataset->memory_bytes});
    for (const Observation& each : entry->observations)
      entry->bytes += int64_t{sizeof each} + std::ssize(each.path);
  }
  // Once cancelled, it has taken each array that it could not read for a damaged one.
  const bool wanted_still = progress.Step();
  if (wanted_still) Replace(key, std::move(entry));
  const MutexLock lock(mutex_);
  if (const auto own = opening_.find(key); own != opening_.end() && own->second == &progress)
    opening_.erase(own);
  opened_.notify_all();
  return wanted_still ? std::move(dataset) : absl::CancelledError("the client has gone");
}

// The other's progress is passed on. If it stalls, this call goes on alone, since the storage may
// have been mounted afresh.
void DatasetCache::AwaitOther(const std::string& key, Progress& progress) {
  int64_t steps = -1;
  for (Clock::time_point moved_at = Clock::now(); SecondsSince(moved_at) < 2;) {
    {
      MutexLock lock(mutex_);
      if (opening_.contains(key))
        lock.WaitUntil(opened_, Clock::now() + std::chrono::milliseconds(100));
      const auto other = opening_.find(key);
      if (other == opening_.end()) return;
      if (const int64_t now = other->second->steps(); std::exchange(steps, now) == now) continue;
    }
    moved_at = Clock::now();
    if (!progress.Step()) return;
  }
}

std::shared_ptr<const DatasetCache::Entry> DatasetCache::Find(const std::string& key) {
  const MutexLock lock(mutex_);
  const auto found = std::ranges::find(entries_, key, &Entry::key);
  if (found == entries_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found);
  return entries_.front();
}

void DatasetCache::Replace(const std::string& key, std::shared_ptr<const Entry> entry) {
  const MutexLock lock(mutex_);
  entries_.remove_if([&](const auto& old) { return old->key == key; });
  if (entry != nullptr) entries_.push_front(std::move(entry));
  entries_.resize(std::min(entries_.size(), kMostEntries));
  int64_t spare_bytes = most_bytes_;
  entries_.remove_if([&](const auto& each) {
    if (each->bytes > spare_bytes) return true;
    spare_bytes -= each->bytes;
    return false;
  });
}

}  // namespace chunkfeed::server
