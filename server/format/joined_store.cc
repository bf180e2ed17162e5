#include "server/format/joined_store.h"

#include <algorithm>

namespace chunkfeed::server {

void JoinedStore::Append(std::shared_ptr<const std::string> name, const Field& field) {
  if (field.chunks() == 0) return;
  folder_ = field.folder;
  parts_.push_back({chunks_, std::move(name), field.store, field.codecs.Then(nullptr),
                    field.chunk_shape, field.fill, field.subfolder, field.subfolder_stamp});
  chunks_ += field.chunks();
}

const JoinedStore::Part& JoinedStore::PartOf(int64_t number) const {
  return std::ranges::upper_bound(parts_, number, {}, &Part::first)[-1];
}

// Stands in for Field::Pin, since there may be more stores than descriptors. A path through the
// folder has just been opened, so this does not wait.
absl::Status JoinedStore::CheckInPlace(const Part& part) const {
  if (part.subfolder.empty()) return absl::OkStatus();
  return folder_->Stamp(part.subfolder).value_or(FileStamp()).SameFile(part.subfolder_stamp)
             ? absl::OkStatus()
             : ChangedError();
}

int64_t JoinedStore::FileOf(int64_t chunk) const {
  const Part& part = PartOf(chunk);
  return part.first + part.store->FileOf(chunk - part.first);
}

std::string JoinedStore::PathOf(int64_t file) const {
  const Part& part = PartOf(file);
  return JoinPath(part.subfolder, part.store->PathOf(file - part.first));
}

std::string JoinedStore::NameOf(int64_t chunk) const {
  const Part& part = PartOf(chunk);
  return fmt::format("{}, {}", *part.name, part.store->NameOf(chunk - part.first));
}

absl::StatusOr<ByteRange> JoinedStore::IndexOf(int64_t file, FileView& view) const {
  const Part& part = PartOf(file);
  CF_RETURN_IF_ERROR(CheckInPlace(part));
  return part.store->IndexOf(file - part.first, view);
}

absl::Status JoinedStore::CheckIndex(int64_t file, Bytes index) const {
  const Part& part = PartOf(file);
  return part.store->CheckIndex(file - part.first, index);
}

absl::StatusOr<Placement> JoinedStore::Locate(int64_t chunk, FileView& view,
                                              const Lookup& lookup) const {
  const Part& part = PartOf(chunk);
  CF_ASSIGN_OR_RETURN(Placement placement, part.store->Locate(chunk - part.first, view, lookup));
  if (placement.codecs == nullptr) placement.codecs = part.codecs;
  if (placement.shape.empty()) placement.shape = part.chunk_shape;
  return placement;
}

absl::StatusOr<Bytes> JoinedStore::FillOf(int64_t chunk, Bytes /*usual*/, bool no_file) const {
  const Part& part = PartOf(chunk);
  CF_RETURN_IF_ERROR(CheckInPlace(part));
  return part.store->FillOf(chunk - part.first, part.fill, no_file);
}

absl::Status JoinedStore::Audit(int64_t file, FileView& view) const {
  const Part& part = PartOf(file);
  return part.store->Audit(file - part.first, view);
}

}  // namespace chunkfeed::server
