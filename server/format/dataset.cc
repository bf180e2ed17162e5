#include "server/format/dataset.h"

#include "common/text.h"
#include "server/format/npy.h"
#include "server/format/zarr_group.h"

namespace chunkfeed::server {
namespace {

absl::Status Read(const Folder& root, const std::string& path, std::span<const std::string> wanted,
                  Dataset& dataset) {
  CF_ASSIGN_OR_RETURN(const FileStamp stamp, root.Stamp(path));
  if (!stamp.is_folder() && IsZarrMetadata(path))
    return Unusable("it is a Zarr store's metadata; name the folder that holds it");
  if (!stamp.is_folder()) return OpenNpyFile(root, path, dataset);
  CF_ASSIGN_OR_RETURN(const Folder folder, root.OpenFolder(path));
  CF_ASSIGN_OR_RETURN(const int version, ZarrVersion(folder, ""));
  return version != 0 ? OpenZarr(folder, wanted, dataset) : OpenNpyFolder(folder, dataset);
}

}  // namespace

void Dataset::Add(const std::string& field_name, absl::StatusOr<Field> field) {
  if (field.ok()) {
    fields.push_back(*std::move(field));
    fields.back().name = field_name;
  } else {
    refusals.push_back({field_name, field.status()});
  }
}

absl::Status Dataset::AddOnly(absl::StatusOr<Field> field) {
  if (!field.ok() && !absl::IsUnimplemented(field.status())) return field.status();
  Add("data", std::move(field));
  return absl::OkStatus();
}

absl::StatusOr<const Field*> Dataset::Find(const std::string& field_name) const {
  std::vector<std::string> names;
  for (const Field& field : fields) {
    if (field.name == field_name) return &field;
    names.push_back(Quoted(field.name));
  }
  for (const Refusal& refusal : refusals) {
    if (refusal.name == field_name) return Within(Context(field_name), refusal.reason);
    names.push_back(Quoted(refusal.name));
  }
  return BadArgument("{}: there is no field {}; the fields are: {}", name, Quoted(field_name),
                     names.empty() ? "none" : Listed(names));
}

std::string Dataset::Context(const std::string& field_name) const {
  return fmt::format("{}: field {}", name, Quoted(field_name));
}

absl::StatusOr<Dataset> OpenDataset(const Folder& root, const std::string& path,
                                    std::span<const std::string> wanted) {
  constexpr size_t kLongestName = 1024;  // a message has to fit in gRPC's trailers
  Dataset dataset{.name = path.empty() ? "." : Printable(path.substr(0, kLongestName)),
                  .opened_ns = WallClockNs()};
  CF_RETURN_IF_ERROR(Within(dataset.name, Read(root, path, wanted, dataset)));
  return dataset;
}

}  // namespace chunkfeed::server
