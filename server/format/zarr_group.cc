#include "server/format/zarr_group.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "common/hash.h"
#include "common/size.h"
#include "common/text.h"
#include "server/format/ome.h"
#include "server/format/walk.h"
#include "server/format/zarr_store.h"

namespace chunkfeed::server {
namespace {

constexpr int64_t kMaxMetadataBytes = 64 * kMiB;

// In order of precedence.
constexpr auto kNodeFiles = std::to_array<std::string_view>({"zarr.json", ".zarray", ".zgroup"});

// The first of kNodeFiles that is there, or "".
absl::StatusOr<std::string> FindNodeFile(const Folder& folder, const std::string& path) {
  for (const std::string_view candidate : kNodeFiles) {
    const std::string name(candidate);
    const absl::Status status = folder.Stamp(JoinPath(path, name)).status();
    if (status.ok()) return name;
    if (!absl::IsNotFound(status)) return Within(name, status);
  }
  return "";
}

// An array, a group, or a folder that is neither and may hold some.
struct Node {
  std::string file;
  uint64_t hash = 0;
  Json document;
  FileStamp folder_stamp;

  bool is_v3() const { return file == "zarr.json"; }
  bool is_array() const {
    return is_v3() ? document["node_type"].AsString() != "group" : file == ".zarray";
  }
};

absl::Status ReadJson(const Folder& folder, const std::string& path, Node& node) {
  CF_ASSIGN_OR_RETURN(const File file, folder.OpenFile(JoinPath(path, node.file)));
  if (file.size() > kMaxMetadataBytes) {
    return TooLarge("it has {} bytes; the limit is {}", file.size(), FormatSize(kMaxMetadataBytes));
  }
  CF_ASSIGN_OR_RETURN(const std::string text, file.ReadStart(kMaxMetadataBytes));
  node.hash = ExtendWithText(0, text);
  CF_ASSIGN_OR_RETURN(node.document, Json::Parse(text));
  return node.document.is_object() ? absl::OkStatus() : Damaged("it is not a JSON object");
}

absl::StatusOr<Node> ReadNode(const Folder& folder, const std::string& path) {
  Node node;
  CF_ASSIGN_OR_RETURN(node.folder_stamp, folder.Stamp(path));
  CF_ASSIGN_OR_RETURN(node.file, FindNodeFile(folder, path));
  if (!node.file.empty()) CF_RETURN_IF_ERROR(Within(node.file, ReadJson(folder, path, node)));
  return node;
}

absl::StatusOr<Json> ReadAttributes(const Folder& folder, const std::string& path,
                                    const Node& node) {
  if (node.is_v3()) return node.document["attributes"];
  Node attributes{.file = ".zattrs"};
  const absl::Status status = ReadJson(folder, path, attributes);
  if (!status.ok() && !absl::IsNotFound(status)) return Within(attributes.file, status);
  return attributes.document;
}

// Gathers a hierarchy's arrays into a dataset.
class Collector {
 public:
  Collector(const Folder& folder, Dataset& dataset)
      : folder_(std::make_shared<Folder>(folder)), dataset_(dataset) {}

  absl::StatusOr<Field> OpenArray(const std::string& path, const Node& node) {
    CF_ASSIGN_OR_RETURN(
        ZarrMetadata metadata,
        Within(node.file, (node.is_v3() ? ParseZarrV3 : ParseZarrV2)(node.document)));
    CF_ASSIGN_OR_RETURN(const Json attributes, ReadAttributes(*folder_, path, node));
    NoteCoordinates(ParentPath(path), attributes);
    if (metadata.dimensions.empty()) {
      metadata.dimensions = ParseNames(attributes["_ARRAY_DIMENSIONS"]);
    }
    if (metadata.dimensions.empty() && !path.empty()) {
      metadata.dimensions =
          OmeAxes(GroupAttributes(ParentPath(path)), std::string(Split(path, '/').back()));
    }
    // A few entries tell, and a folder may have a billion. One that may only be
    // entered, not listed, still serves its chunks.
    const auto entries = folder_->List(path, 64).value_or(std::vector<Folder::Entry>());
    CF_ASSIGN_OR_RETURN(metadata.keys, ConfirmKeys(metadata.keys, metadata.shape.size(), entries));
    CF_ASSIGN_OR_RETURN(Field field, ZarrField(metadata));
    field.folder = folder_;
    field.subfolder = path;
    field.subfolder_stamp = node.folder_stamp;
    field.identity = node.hash;
    field.packing =
        ParsePacking(field.type, attributes, node.is_v3() ? Json() : node.document["fill_value"]);
    return field;
  }

  // Adds nothing unless every name is an array.
  bool AddNamed(std::span<const std::string> names) {
    std::vector<Node> nodes;
    for (const std::string& name : names) {
      nodes.push_back(ReadNode(*folder_, name).value_or(Node()));
      if (!nodes.back().is_array()) return false;
    }
    for (size_t i = 0; i < names.size(); ++i) dataset_.Add(names[i], OpenArray(names[i], nodes[i]));
    return !names.empty();
  }

  // One damaged member does not hide the others.
  absl::StatusOr<std::vector<std::string>> Visit(const std::string& path) {
    std::vector<std::string> folders;
    const absl::StatusOr<Node> node = ReadNode(*folder_, path);
    if (!node.ok() || node->is_array()) {
      dataset_.Add(path, node.ok() ? OpenArray(path, *node) : node.status());
      return folders;
    }
    NoteCoordinates(path, ReadAttributes(*folder_, path, *node).value_or(Json()));
    CF_ASSIGN_OR_RETURN(const std::vector<Folder::Entry> entries, folder_->List(path));
    if (node->file.empty() && std::ranges::any_of(entries, LooksLikeChunk)) {
      dataset_.Add(path, Damaged("the folder has chunks, but no zarr.json or .zarray"));
      return folders;
    }
    for (const Folder::Entry& entry : entries) {
      if (entry.is_folder) folders.push_back(entry.name);
    }
    return folders;
  }

  // As in xarray: an array named after its only dimension, or listed as a coordinate.
  void MarkCoordinates() {
    for (Field& field : dataset_.fields) {
      field.coordinate = coordinates_.contains(field.name) ||
                         (field.shape.size() == 1 &&
                          JoinPath(ParentPath(field.name), field.dimensions[0]) == field.name);
    }
  }

 private:
  // Null if they cannot be read.
  const Json& GroupAttributes(const std::string& path) {
    const auto [found, is_new] = group_attributes_.try_emplace(path);
    if (is_new) {
      found->second = ReadAttributes(*folder_, path, ReadNode(*folder_, path).value_or(Node()))
                          .value_or(Json());
    }
    return found->second;
  }

  void NoteCoordinates(const std::string& group, const Json& attributes) {
    const std::string names = attributes["coordinates"].AsString().value_or("");
    for (const std::string_view name : Split(names, ' ')) {
      coordinates_.insert(JoinPath(group, std::string(name)));
    }
  }

  const std::shared_ptr<const Folder> folder_;
  Dataset& dataset_;
  std::set<std::string> coordinates_;
  std::map<std::string, Json> group_attributes_;
};

}  // namespace

absl::StatusOr<int> ZarrVersion(const Folder& folder, const std::string& path) {
  CF_ASSIGN_OR_RETURN(const std::string file, FindNodeFile(folder, path));
  if (file.empty()) return 0;
  return file == "zarr.json" ? 3 : 2;
}

bool IsZarrMetadata(const std::string& path) {
  return std::ranges::count(kNodeFiles, Split(path, '/').back()) > 0;
}

absl::Status OpenZarr(const Folder& folder, std::span<const std::string> wanted, Dataset& dataset) {
  CF_ASSIGN_OR_RETURN(const Node top, ReadNode(folder, ""));
  dataset.format = top.is_v3() ? "zarr3" : "zarr2";
  Collector collector(folder, dataset);
  if (top.is_array()) return dataset.AddOnly(collector.OpenArray("", top));
  if (!collector.AddNamed(wanted)) {
    CF_RETURN_IF_ERROR(
        Walk(folder, [&](const std::string& path) { return collector.Visit(path); }));
  }
  collector.MarkCoordinates();
  return absl::OkStatus();
}

}  // namespace chunkfeed::server
