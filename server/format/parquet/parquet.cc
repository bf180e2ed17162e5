#include "server/format/parquet/parquet.h"

#include <algorithm>
#include <cmath>

#include "common/module.h"
#include "common/size.h"
#include "common/text.h"
#include "server/format/table/table_file.h"
#include "server/parquet/reader.h"

namespace chunkfeed::server {
namespace {

constexpr int64_t kMaxFooterBytes = 256 * kMiB;

absl::StatusOr<const ParquetReader*> LoadReader() {
  const absl::StatusOr<void*> entry = LoadModule("parquet", kParquetEntryPoint);
  if (absl::IsUnimplemented(entry.status()))
    return Within("it is a Parquet file, and this daemon was built without Parquet",
                  entry.status());
  CF_RETURN_IF_ERROR(entry.status());
  return reinterpret_cast<const ParquetReader* (*)()>(*entry)();
}

std::string Complaint(std::string_view error) {
  return Printable(Split(error, '\n')[0].substr(0, 300));
}

class ParquetDecoder final : public ColumnDecoder {
 public:
  ParquetDecoder(const ParquetReader& reader, ParquetEncoding encoding,
                 std::vector<ParquetChunk> chunks)
      : reader_(reader), encoding_(std::move(encoding)), chunks_(std::move(chunks)) {}

  absl::Status Decode(size_t group, Bytes stored, ColumnValues& values) const override {
    try {
      reader_.Decode(encoding_, chunks_[group], stored, values);
      return absl::OkStatus();
    } catch (const std::exception& error) {
      return Damaged("it cannot be decoded: {}", Complaint(error.what()));
    }
  }

 private:
  const ParquetReader& reader_;
  const ParquetEncoding encoding_;
  const std::vector<ParquetChunk> chunks_;
};

std::optional<long double> NumberOfBound(const std::string& plain, const ElementType& type) {
  const std::byte* bytes = AsBytes(plain).data();
  if (plain.size() == 1 && type.kind == Kind::kBool) return plain[0] & 1;
  if (plain.size() != 4 && plain.size() != 8) return std::nullopt;
  const bool is_wide = plain.size() == 8;
  if (type.kind == Kind::kUint) return is_wide ? Load<uint64_t>(bytes) : Load<uint32_t>(bytes);
  if (!type.is_float()) return is_wide ? Load<int64_t>(bytes) : Load<int32_t>(bytes);
  const double number = is_wide ? Load<double>(bytes) : Load<float>(bytes);
  return std::isnan(number) ? std::nullopt : std::optional<long double>(number);
}

std::optional<Bounds> BoundsOf(const ParquetChunk& chunk, const ParquetEncoding& encoding,
                               const ElementType& type) {
  if (!chunk.bounds || encoding.decimal_scale || encoding.is_int96) return std::nullopt;
  const auto& [least, most] = chunk.bounds.value();
  if (encoding.is_text) return Bounds{least, most};
  const std::optional<long double> from = NumberOfBound(least, type);
  const std::optional<long double> to = NumberOfBound(most, type);
  return from && to ? std::optional(Bounds{*from, *to}) : std::nullopt;
}

TableColumn TableColumnOf(const ParquetReader& reader, ParquetColumn stored, bool is_opened) {
  const ParquetEncoding& encoding = stored.encoding;
  const absl::StatusOr<ElementType> type = stored.problem.empty()
                                               ? ParseTypeName(stored.type)
                                               : Unsupported("{}", Complaint(stored.problem));
  TableColumn column = {
      .name = stored.name,
      .root = stored.root,
      .problem = type.status(),
      .type = type.value_or(ElementType()),
      .list_sizes = {stored.list_sizes.begin(), stored.list_sizes.end()},
      .is_text = encoding.is_text,
      .is_decimal = encoding.decimal_scale.has_value(),
      .on_request = stored.is_nested || encoding.is_text || encoding.decimal_scale || !type.ok(),
      .all_null = stored.all_null,
      .may_overflow = encoding.is_int96,
      .codec_name = stored.compression.empty() ? "parquet" : stored.compression};
  if (!is_opened || !type.ok()) return column;
  const bool has_bounds =
      std::ranges::any_of(stored.chunks, [](const ParquetChunk& chunk) { return !!chunk.bounds; });
  for (const ParquetChunk& chunk : stored.chunks) {
    // Room for all the levels also bounds the memory that the lengths of empty lists take.
    const bool is_exact = chunk.values >= 0 && chunk.levels - chunk.values <= chunk.values;
    column.chunks.push_back({{chunk.offset, chunk.bytes},
                             is_exact ? chunk.values : chunk.levels,
                             chunk.values,
                             chunk.may_have_nulls});
    if (has_bounds) column.bounds.push_back(BoundsOf(chunk, encoding, *type));
  }
  column.decoder = std::make_shared<ParquetDecoder>(reader, encoding, std::move(stored.chunks));
  return column;
}

absl::StatusOr<std::string_view> ReadFooter(MetadataReader& file_reader) {
  CF_ASSIGN_OR_RETURN(const std::string_view end, file_reader.Read(file_reader.size() - 8, 8));
  if (end.ends_with("PARE")) return Unsupported("the Parquet file is encrypted");
  if (file_reader.size() < 12 || !end.ends_with("PAR1"))
    return Damaged("the Parquet file has no footer (cut short, or never closed?)");
  const int64_t bytes = Load<uint32_t>(AsBytes(end).data());
  if (bytes > std::min(file_reader.size() - 12, kMaxFooterBytes)) {
    return Damaged("the Parquet footer claims {} of the file's {} bytes; the limit is {}", bytes,
                   file_reader.size(), FormatSize(kMaxFooterBytes));
  }
  return file_reader.Read(file_reader.size() - 8 - bytes, bytes);
}

}  // namespace

absl::Status OpenParquet(const FilePath& path, MetadataReader& file_reader,
                         const DatasetOptions& options, std::span<const std::string> wanted,
                         Dataset& dataset) {
  static const absl::StatusOr<const ParquetReader*> kReader = LoadReader();
  dataset.format = "parquet";
  CF_ASSIGN_OR_RETURN(const ParquetReader* reader, kReader);
  CF_ASSIGN_OR_RETURN(const std::string_view bytes, ReadFooter(file_reader));
  const ColumnChoice choice(options, wanted);
  const auto is_opened = [&](const ParquetColumn& column) {
    return choice.Opens(column.name, column.encoding.is_text);
  };
  ParquetFooter footer;
  try {
    footer = reader->ParseFooter(AsBytes(bytes), [&](const ParquetColumn& column) {
      using enum ParquetReader::Detail;
      return choice.NeedsBounds(column.name) ? kChunksAndBounds
             : is_opened(column)             ? kChunks
                                             : kType;
    });
  } catch (const std::exception& error) {
    return Damaged("the Parquet footer cannot be used: {}", Complaint(error.what()));
  }
  const auto file =
      std::make_shared<TableFile>(dataset.format, "row group", path, file_reader.version());
  file->group_rows = std::move(footer.group_rows);
  for (ParquetColumn& column : footer.columns) {
    const bool opened = is_opened(column);
    CF_RETURN_IF_ERROR(file->Add(TableColumnOf(*reader, std::move(column), opened)));
  }
  dataset.table_file = file;
  return file->Check();
}

}  // namespace chunkfeed::server
