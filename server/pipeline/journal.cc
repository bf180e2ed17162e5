#include "server/pipeline/journal.h"

#include <algorithm>

namespace chunkfeed::server {

void Journal::Note(size_t field, int64_t file, const absl::StatusOr<std::optional<File>>& opened) {
  if (!open_) return;
  const uint64_t version = opened.ok() && opened->has_value() ? (*opened)->stamp().Hash() : 0;
  const MutexLock lock(mutex_);
  const bool same = versions_.try_emplace({field, file}, version).first->second == version;
  failed_ = failed_ || !opened.ok() || !same;
}

bool Journal::Confirm(const Dataset& old, const Dataset& fresh) {
  const auto same = [](const Field& a, const Field& b) {
    return a.name == b.name && a.identity == b.identity && a.packing == b.packing &&
           a.dimensions == b.dimensions;
  };
  if (!std::ranges::equal(old.fields, fresh.fields, same)) return false;
  since_ns_ = fresh.opened_ns;
  const MutexLock lock(mutex_);
  open_ = false;
  if (failed_) return false;
  std::vector<Field> fields = fresh.fields;
  for (size_t i = 0; i < fields.size(); ++i) {
    if (!fields[i].Pin().ok() ||
        !fields[i]
             .folder->Stamp("")
             .value_or(FileStamp())
             .SameFile(old.fields[i].folder->Stamp("").value_or(FileStamp())))
      return false;
  }
  return std::ranges::all_of(std::exchange(versions_, {}), [&](const auto& noted) {
    const Field& field = fields[noted.first.first];
    return field.folder->StillHas(field.store->PathOf(noted.first.second), noted.second);
  });
}

}  // namespace chunkfeed::server
