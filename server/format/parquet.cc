#include "server/format/parquet.h"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "common/hash.h"
#include "common/size.h"
#include "common/text.h"
#include "server/format/zarr_fill.h"
#include "server/parquet/reader.h"

namespace chunkfeed::server {
namespace {

constexpr int64_t kMaxFooterBytes = 256 * kMiB;

absl::StatusOr<const ParquetReader*> LoadReader() {
  std::error_code ignored;
  const auto module =
      std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path().parent_path() /
      "lib/chunkfeed/libchunkfeed_parquet.so";
  if (!std::filesystem::exists(module, ignored)) {
    return Unsupported(
        "it is a Parquet file, and this daemon was built without Parquet: there is no {}",
        module.string());
  }
  void* library = dlopen(module.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library == nullptr ? nullptr : dlsym(library, kParquetEntryPoint);
  if (entry == nullptr) return Unusable("the daemon cannot load its Parquet reader: {}", dlerror());
  return reinterpret_cast<const ParquetReader* (*)()>(entry)();
}

std::string Complaint(const std::exception& error) {
  return Printable(Split(error.what(), '\n')[0].substr(0, 300));
}

class ColumnCodec final : public Codec {
 public:
  ColumnCodec(const ParquetReader& reader, const ParquetEncoding& encoding,
              const ParquetChunk& chunk, Bytes null_fill)
      : reader_(reader),
        encoding_(encoding),
        chunk_(chunk),
        null_fill_(null_fill.begin(), null_fill.end()) {}

  absl::StatusOr<Bytes> Decode(Bytes input, MutableBytes output) const override {
    try {
      const int64_t null = reader_.Decode(encoding_, chunk_.compression, input, null_fill_, output);
      if (null < 0) return output;
      return Unusable("its row {} is null; give the field a value in fill_nulls", null);
    } catch (const std::exception& error) {
      return Damaged("it cannot be decoded: {}", Complaint(error));
    }
  }

  int64_t EncodedBound(int64_t /*bytes*/) const override { return chunk_.bytes; }

 private:
  const ParquetReader& reader_;
  const ParquetEncoding encoding_;
  const ParquetChunk chunk_;
  const std::vector<std::byte> null_fill_;
};

// What a file's columns share.
struct Table {
  const ParquetReader& reader;
  std::string path;
  FileStamp stamp;
  std::vector<int64_t> group_rows;
  std::vector<size_t> groups;  // those that are not empty
};

class ColumnStore final : public ChunkStore {
 public:
  ColumnStore(std::shared_ptr<const Table> table, ParquetColumn column,
              std::vector<std::byte> own_null)
      : table_(std::move(table)),
        encoding_(column.encoding),
        chunks_(std::move(column.chunks)),
        own_null_(std::move(own_null)) {}

  int64_t FileOf(int64_t /*chunk*/) const override { return 0; }
  std::string PathOf(int64_t /*file*/) const override { return table_->path; }
  std::string NameOf(int64_t chunk) const override {
    return fmt::format("row group {}", table_->groups[chunk]);
  }

  absl::StatusOr<Placement> Locate(int64_t chunk, FileView& view,
                                   const Lookup& lookup) const override {
    if (!view.stamp().SameContent(table_->stamp)) return ChangedError();
    const ParquetChunk& stored = chunks_[table_->groups[chunk]];
    const int64_t rows = table_->group_rows[table_->groups[chunk]];
    const Bytes null_fill = lookup.null_fill.empty() ? own_null_ : lookup.null_fill;
    return Placement{.first = {stored.offset, stored.bytes},
                     .codecs = std::make_shared<CodecChain>(std::make_shared<ColumnCodec>(
                         table_->reader, encoding_, stored, null_fill)),
                     .decoded_bytes = rows * encoding_.item_bytes,
                     .shape = {rows},
                     .strides = {encoding_.item_bytes}};
  }

 private:
  const std::shared_ptr<const Table> table_;
  const ParquetEncoding encoding_;
  const std::vector<ParquetChunk> chunks_;
  const std::vector<std::byte> own_null_;
};

absl::StatusOr<Field> ColumnField(const std::shared_ptr<const Table>& table, ParquetColumn column) {
  if (!column.problem.empty()) return Unsupported("{}", Printable(column.problem));
  CF_ASSIGN_OR_RETURN(const ElementType type, ParseTypeName(column.type));
  ParquetChunk largest;
  std::vector<Stretch> stretches;
  for (const size_t group : table->groups) {
    const ParquetChunk& chunk = column.chunks[group];
    if (chunk.offset < 4 || chunk.bytes < 1 || chunk.bytes > table->stamp.size - chunk.offset) {
      return Damaged("the footer puts row group {} outside the file (cut short?)", group);
    }
    if (chunk.bytes > largest.bytes) largest = chunk;
    stretches.push_back({table->group_rows[group], {table->group_rows[group]}});
  }
  Field field{.type = type,
              .shape = {0},
              .dimensions = {"row"},
              .coordinate = column.name.starts_with("__index_level_"),  // pandas's
              .chunk_shape = {1},
              .codecs = CodecChain(
                  std::make_shared<ColumnCodec>(table->reader, column.encoding, largest, Bytes())),
              .codec_names = {column.compression.empty() ? "parquet" : column.compression},
              .nullable = true,
              .identity = ExtendWithText(table->stamp.Hash(), column.name)};
  field.SetRows(std::move(stretches));
  static const Json kNan = *Json::Parse("NaN");
  field.store = std::make_shared<ColumnStore>(
      table, std::move(column),
      type.is_float() ? *ParseFill(kNan, type) : std::vector<std::byte>());
  return field;
}

absl::StatusOr<std::string_view> ReadFooter(FileView& view) {
  CF_ASSIGN_OR_RETURN(const std::string_view end, view.Read(view.size() - 8, 8));
  if (end.ends_with("PARE")) return Unsupported("the Parquet file is encrypted");
  if (view.size() < 12 || !end.ends_with("PAR1"))
    return Damaged("the Parquet file has no footer (cut short, or never closed?)");
  const int64_t bytes = Load<uint32_t>(AsBytes(end).data());
  if (bytes > std::min(view.size() - 12, kMaxFooterBytes)) {
    return Damaged("the Parquet footer claims {} of the file's {} bytes; the limit is {}", bytes,
                   view.size(), FormatSize(kMaxFooterBytes));
  }
  return view.Read(view.size() - 8 - bytes, bytes);
}

}  // namespace

absl::Status OpenParquet(const std::shared_ptr<const Folder>& base, const std::string& path,
                         FileView& view, std::span<const std::string> wanted, Dataset& dataset) {
  static const absl::StatusOr<const ParquetReader*> kReader = LoadReader();
  dataset.format = "parquet";
  CF_ASSIGN_OR_RETURN(const ParquetReader* reader, kReader);
  CF_ASSIGN_OR_RETURN(const std::string_view bytes, ReadFooter(view));
  std::set<std::string> names(wanted.begin(), wanted.end());
  const auto is_wanted = [&](const std::string& name) {
    return names.empty() || names.contains(name);
  };
  ParquetFooter footer;
  try {
    footer = reader->ParseFooter(AsBytes(bytes), is_wanted);
    // The error for a name that is not there lists all the others.
    if (std::ranges::count_if(footer.columns, is_wanted, &ParquetColumn::name) <
        std::ssize(names)) {
      names.clear();
      footer = reader->ParseFooter(AsBytes(bytes), is_wanted);
    }
  } catch (const std::exception& error) {
    return Damaged("the Parquet footer cannot be used: {}", Complaint(error));
  }
  const auto table =
      std::make_shared<Table>(Table{*reader, path, view.stamp(), std::move(footer.group_rows)});
  int64_t room = kMaxBytes / 16;
  for (size_t group = 0; group < table->group_rows.size(); ++group) {
    if ((room -= table->group_rows[group]) < 0)
      return Damaged("the Parquet footer claims too many rows");
    if (table->group_rows[group] > 0) table->groups.push_back(group);
  }
  dataset.empty_table = table->groups.empty();
  std::set<std::string> seen;
  for (ParquetColumn& column : footer.columns) {
    const std::string name = column.name;
    if (!is_wanted(name)) continue;
    if (!seen.insert(name).second) return Unsupported("it has two columns called {}", Quoted(name));
    absl::StatusOr<Field> field = ColumnField(table, std::move(column));
    if (field.ok()) field->folder = base;
    dataset.Add(name, std::move(field));
  }
  return absl::OkStatus();
}

}  // namespace chunkfeed::server
