// A folder of .npy files, each of which is one sample and one chunk.

#include <algorithm>

#include "common/hash.h"
#include "common/text.h"
#include "server/format/npy.h"
#include "server/format/npy_header.h"
#include "server/format/walk.h"

namespace chunkfeed::server {
namespace {

absl::Status RefuseRecords(const NpyHeader& header) {
  return header.members.empty() ? absl::OkStatus()
                                : Unsupported("structured arrays cannot be served from a folder");
}

// A file's header is its index, since length, byte order and memory order may all vary.
class FolderStore final : public ChunkStore {
 public:
  FolderStore(std::vector<std::string> paths, NpyHeader first)
      : paths_(std::move(paths)), first_(std::move(first)) {}

  int64_t FileOf(int64_t chunk) const override { return chunk; }
  std::string PathOf(int64_t file) const override { return paths_[file]; }
  std::string NameOf(int64_t chunk) const override { return "file " + Printable(paths_[chunk]); }

  absl::StatusOr<ByteRange> IndexOf(const FileStamp& file) const override {
    if (file.size == 0) return NpyHeaderBytes("").status();
    // Enough for a good file's header, and for a bad one's to say what is wrong.
    const int64_t bytes = std::max(file.size - first_.data_bytes, std::min(file.size, kKiB));
    return ByteRange{.bytes = std::min(bytes, kMaxNpyHeaderBytes)};
  }

  absl::StatusOr<Placement> Locate(int64_t /*chunk*/, const FileStamp& file,
                                   Bytes index) const override {
    CF_ASSIGN_OR_RETURN(const NpyHeader header, ParseNpyHeader(AsText(index), file.size));
    CF_RETURN_IF_ERROR(RefuseRecords(header));
    if (header.shape != first_.shape || header.stored.type != first_.stored.type) {
      return Unusable("it holds {} {}, unlike the first file, {}, which holds {} {}",
                      header.stored.type.Name(), FormatShape(header.shape), Printable(paths_[0]),
                      first_.stored.type.Name(), FormatShape(first_.shape));
    }
    Shape strides =
        (header.fortran_order ? FortranStrides : CStrides)(header.shape, header.stored.type.bytes);
    strides.insert(strides.begin(), header.data_bytes);
    return Placement{.first = {header.data_offset, header.data_bytes},
                     .decoded_bytes = header.data_bytes,
                     .strides = std::move(strides),
                     .big_endian = header.stored.big_endian};
  }

 private:
  const std::vector<std::string> paths_;
  const NpyHeader first_;
};

absl::StatusOr<std::vector<std::string>> FindFiles(const Folder& folder) {
  std::vector<std::string> paths;
  const auto visit = [&](const std::string& path) -> absl::StatusOr<std::vector<std::string>> {
    CF_ASSIGN_OR_RETURN(const std::vector<Folder::Entry> entries, folder.List(path));
    std::vector<std::string> folders;
    for (const Folder::Entry& entry : entries) {
      if (entry.is_folder) {
        folders.push_back(entry.name);
      } else if (HasNpyName(entry.name)) {
        paths.push_back(JoinPath(path, entry.name));
      }
    }
    return folders;
  };
  CF_RETURN_IF_ERROR(Walk(folder, visit));
  std::ranges::sort(paths, NaturalLess);
  return paths;
}

absl::StatusOr<Field> FolderField(const Folder& folder, std::vector<std::string> paths) {
  const std::string first = Printable(paths[0]);
  CF_ASSIGN_OR_RETURN(const File file, Within(first, folder.OpenFile(paths[0])));
  CF_ASSIGN_OR_RETURN(const NpyHeader header, Within(first, ReadNpyHeader(file)));
  CF_RETURN_IF_ERROR(Within(first, RefuseRecords(header)));
  Field field{.type = header.stored.type,
              .shape = header.shape,
              .dimensions = std::vector<std::string>(header.shape.size() + 1),
              .chunk_shape = {1},
              .folder = std::make_shared<Folder>(folder)};
  field.shape.insert(field.shape.begin(), std::ssize(paths));
  if (!CheckedBytes(field.shape, field.type.bytes))
    return Damaged("{}: its shape is too large", first);
  field.dimensions[0] = "file";
  for (const int64_t extent : header.shape)
    field.chunk_shape.push_back(std::max<int64_t>(extent, 1));
  for (const std::string& path : paths) field.names_hash = ExtendWithText(field.names_hash, path);
  field.identity = ExtendWithText(field.names_hash, field.type.Name() + FormatShape(field.shape));
  field.store = std::make_shared<FolderStore>(std::move(paths), header);
  return field;
}

}  // namespace

absl::Status OpenNpyFolder(const Folder& folder, Dataset& dataset) {
  dataset.format = kNpyFolderFormat;
  CF_ASSIGN_OR_RETURN(std::vector<std::string> paths, FindFiles(folder));
  if (paths.empty()) {
    return NotFound(
        "it is not a dataset: it has no zarr.json, .zarray or .zgroup, and no .npy files");
  }
  return dataset.AddOnly(FolderField(folder, std::move(paths)));
}

}  // namespace chunkfeed::server
