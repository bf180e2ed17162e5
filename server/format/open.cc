#include "server/format/open.h"

#include <algorithm>
#include <set>

#include "common/text.h"
#include "common/thread_pool.h"
#include "server/format/joiner.h"
#include "server/format/npy.h"
#include "server/format/parquet.h"
#include "server/format/zarr_group.h"
#include "server/format/zarr_nodes.h"

namespace chunkfeed::server {
namespace {

using Wanted = std::span<const std::string>;

// With `as_samples`, a NumPy file stands for the whole list. Stores that are joined are read
// whole, since how they are joined must not depend on the fields wanted.
absl::Status OpenFile(const FileList& files, const std::string& path, bool as_samples,
                      Wanted wanted, Dataset& dataset) {
  if (IsZarrMetadata(path))
    return Unusable("it is a Zarr store's metadata; name the folder that holds it");
  CF_ASSIGN_OR_RETURN(const File file, files.base->OpenFile(path));
  FileView view(file, /*may_wait=*/true);
  CF_ASSIGN_OR_RETURN(const std::string_view start, view.Read(0, 6));
  if (LooksLikeParquet(start)) return OpenParquet(files.base, path, view, wanted, dataset);
  std::optional<ZipDirectory> zip;
  if (LooksLikeZip(start)) {
    CF_ASSIGN_OR_RETURN(zip, ZipDirectory::Read(view));
    const auto any = [&](auto test) {
      return std::ranges::any_of(zip->entries(), test, &ZipEntry::name);
    };
    if (any(IsZarrMetadata))
      return OpenZarr(*NewZipTree(files.base, path, view, *std::move(zip)),
                      files.lone ? wanted : Wanted(), dataset);
    if (!any([](const std::string& name) { return name.ends_with(".npy"); }))
      return Unusable("the zip archive holds neither a Zarr store nor .npy files");
  } else if (!start.empty() && start[0] != '\x93') {
    return Damaged("it is not a .npy file, a zip archive or a Parquet file: it begins with {}",
                   Quoted(start));
  }
  const ZipDirectory* directory = zip ? &*zip : nullptr;
  return as_samples ? OpenNumpySamples(files, view, directory, dataset)
                    : OpenNumpyFile(files.base, path, view, directory, dataset);
}

absl::StatusOr<Dataset> OpenOne(const FileList& files, int64_t index, bool as_samples,
                                Wanted wanted) {
  const std::string path((*files.paths)[index]);
  const auto open = [&](Dataset& dataset) {
    CF_ASSIGN_OR_RETURN(const FileStamp stamp, files.base->Stamp(path));
    if (!stamp.is_folder()) return OpenFile(files, path, as_samples, wanted, dataset);
    CF_ASSIGN_OR_RETURN(const std::unique_ptr<ZarrTree> tree, NewFolderTree(files.base, path));
    return OpenZarr(*tree, files.lone ? wanted : Wanted(), dataset);
  };
  Dataset dataset;
  const absl::Status status = open(dataset);
  if (status.ok()) return dataset;
  if (files.lone) return status;
  // kNotFound would say that there is no such dataset.
  return Within(Printable(path),
                absl::IsNotFound(status) ? Unusable("{}", MessageOf(status)) : status);
}

absl::StatusOr<Dataset> Join(const FileList& files, const Dataset& first, Wanted wanted) {
  // Thousands of footers on a network file system are too slow one at a time.
  constexpr int64_t kAtOnce = 64;
  Joiner joiner;
  // A table without rows may lack columns or types, which does not matter.
  bool any_rows = false;
  const auto add = [&](int64_t index, const Dataset& part) {
    if (part.empty_table) return;
    any_rows = true;
    joiner.Add(std::string((*files.paths)[index]), part);
  };
  add(0, first);
  for (int64_t begin = 1; begin < files.paths->size(); begin += kAtOnce) {
    std::vector<absl::StatusOr<Dataset>> parts(std::min(kAtOnce, files.paths->size() - begin));
    ThreadPool pool("cf-join", 16);
    for (int64_t i = 0; i < std::ssize(parts); ++i)
      pool.Post([&, i] { parts[i] = OpenOne(files, begin + i, false, wanted); });
    pool.Finish();
    for (int64_t i = 0; i < std::ssize(parts); ++i) {
      CF_RETURN_IF_ERROR(parts[i].status());
      add(begin + i, *parts[i]);
    }
  }
  if (!any_rows) return first;
  Dataset dataset{.format = first.format};
  joiner.Finish(files.paths->hash(), dataset);
  return dataset;
}

absl::StatusOr<Dataset> OpenPlace(const Folder& root, const PathSpec& place, bool concat,
                                  Wanted wanted) {
  CF_ASSIGN_OR_RETURN(const FileList files, FindFiles(root, place, concat));
  CF_ASSIGN_OR_RETURN(Dataset dataset, OpenOne(files, 0, !files.lone && !concat, wanted));
  if (!files.lone && (concat || dataset.format == "parquet")) {
    CF_ASSIGN_OR_RETURN(dataset, Join(files, dataset, wanted));
  } else if (files.paths->size() > 1 && dataset.format.starts_with("zarr")) {
    return BadArgument("it lists several Zarr stores; join them with concat");
  } else if (!files.lone) {
    for (Dataset::Refusal& refusal : dataset.refusals)
      refusal.reason = Within(Printable((*files.paths)[0]), refusal.reason);
  }
  dataset.files = {files};
  return dataset;
}

std::string NameOf(const PathSpec& place) {
  constexpr size_t kLongest = 1024;  // a message has to fit in gRPC's trailers
  const std::string path = place.list.empty() ? place.path : JoinPath(place.path, place.list[0]);
  const std::string name = path.empty() ? "." : Printable(path.substr(0, kLongest));
  return place.list.size() > 1 ? fmt::format("[{} and {} more]", name, place.list.size() - 1)
                               : name;
}

// The field with the key's name, or else the only one that would be delivered.
absl::StatusOr<Field> FieldFor(const std::string& key, const Dataset& source) {
  const bool named = std::ranges::count(source.fields, key, &Field::name) +
                         std::ranges::count(source.refusals, key, &Dataset::Refusal::name) >
                     0;
  std::vector<std::string> names;
  for (const Field& field : source.fields) {
    if (!field.coordinate || source.fields.size() == 1) names.push_back(field.name);
  }
  for (const Dataset::Refusal& refusal : source.refusals) names.push_back(refusal.name);
  CF_ASSIGN_OR_RETURN(const Field* found,
                      source.Find(!named && names.size() == 1 ? names[0] : key));
  Field field = *found;
  field.coordinate = false;
  field.source = source.name;
  return field;
}

absl::StatusOr<Dataset> OpenDict(const Folder& root, const Location& location) {
  Dataset dataset{.format = "dict"};
  std::set<std::string> keys;
  std::vector<std::string> names;
  for (const auto& [key, place] : location.dict) {
    if (key.empty() || !keys.insert(key).second)
      return BadArgument("the dataset's key {} is empty or repeated", Quoted(key));
    CF_ASSIGN_OR_RETURN(Dataset source,
                        Within(NameOf(place), OpenPlace(root, place, location.concat, {})));
    source.name = NameOf(place);
    CF_ASSIGN_OR_RETURN(Field field, FieldFor(key, source));
    dataset.Add(key, std::move(field));
    dataset.files.push_back(source.files[0]);
    names.push_back(source.name);
  }
  dataset.name = "{" + Listed(names).substr(0, 1024) + "}";
  return dataset;
}

}  // namespace

absl::StatusOr<Dataset> OpenDataset(const Folder& root, const Location& location, Wanted wanted) {
  const int64_t opened_ns = WallClockNs();
  const std::string name = NameOf(location.place);
  CF_ASSIGN_OR_RETURN(Dataset dataset,
                      location.dict.empty()
                          ? Within(name, OpenPlace(root, location.place, location.concat, wanted))
                          : OpenDict(root, location));
  if (location.dict.empty()) dataset.name = name;
  dataset.opened_ns = opened_ns;
  return dataset;
}

}  // namespace chunkfeed::server
