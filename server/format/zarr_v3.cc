// Parses an array's `zarr.json`. Anything unknown that could change the meaning of
// the bytes is refused.

#include <algorithm>
#include <array>
#include <numeric>

#include "common/text.h"
#include "server/format/zarr_fill.h"
#include "server/format/zarr_metadata.h"

namespace chunkfeed::server {
namespace {

constexpr auto kMembers = std::to_array<std::string_view>(
    {"attributes", "chunk_grid", "chunk_key_encoding", "codecs", "data_type", "dimension_names",
     "fill_value", "node_type", "shape", "storage_transformers", "zarr_format"});

constexpr std::string_view kSharding = "sharding_indexed";

// An extension point is a bare name, or an object with a name and a configuration.
std::string NameOf(const Json& extension) {
  return extension.AsString().value_or(extension["name"].AsString().value_or(""));
}

absl::Status CheckMembers(const Json& document) {
  if (document["zarr_format"].AsInteger() != 3) return BadMember(document, "zarr_format", "3");
  if (document["node_type"].AsString() != "array") {
    return BadMember(document, "node_type", R"("array" or "group")");
  }
  for (const std::string& key : document.keys()) {
    const Json member = document[key];
    if (std::ranges::count(kMembers, key) == 0 && !member.is_null() &&
        member["must_understand"].AsBool().value_or(true)) {
      return Unsupported("the extension {} is not supported", Quoted(key));
    }
  }
  const std::vector<Json> transformers = document["storage_transformers"].items();
  if (transformers.empty()) return absl::OkStatus();
  return Unsupported("the storage transformer {} is not supported",
                     Quoted(NameOf(transformers[0])));
}

absl::StatusOr<ElementType> ParseType(const Json& document) {
  const std::string name = NameOf(document["data_type"]);
  if (name.empty()) return BadMember(document, "data_type", "a type such as \"float32\"");
  if (name != "numpy.datetime64" && name != "numpy.timedelta64") return ParseTypeName(name);
  const Json configuration = document["data_type"]["configuration"];
  std::string unit = configuration["unit"].AsString().value_or("");
  if (unit == "\u03bcs") unit = "us";
  const std::string base = name.substr(name.find('.') + 1);
  if (unit == "generic") return ParseTypeName(base);
  return ParseTypeName(fmt::format("{}[{}{}]", base, configuration["scale_factor"].Show(), unit));
}

absl::StatusOr<KeyEncoding> ParseKeys(const Json& document) {
  const std::string name = NameOf(document["chunk_key_encoding"]);
  if (name != "default" && name != "v2") {
    return BadMember(document, "chunk_key_encoding", R"("default" or "v2")");
  }
  const Json configuration = document["chunk_key_encoding"]["configuration"];
  const std::optional<std::string> separator = configuration["separator"].is_null()
                                                   ? (name == "v2" ? "." : "/")
                                                   : configuration["separator"].AsString();
  if (separator != "." && separator != "/") {
    return BadMember(configuration, "separator", R"("." or "/")");
  }
  return KeyEncoding{.prefixed = name == "default", .separator = separator == "." ? '.' : '/'};
}

// Stored axis i is the incoming array's axis order[i].
absl::Status Transpose(const Json& configuration, Shape& axes) {
  Shape identity(axes.size());
  std::iota(identity.begin(), identity.end(), 0);
  std::optional<Shape> order = configuration["order"].AsShape();
  // Drafts of the specification allowed these two.
  if (configuration["order"].AsString() == "C") order = identity;
  if (configuration["order"].AsString() == "F") order = Shape(identity.rbegin(), identity.rend());
  if (!order || !std::ranges::is_permutation(*order, identity)) {
    return BadMember(configuration, "order", "each of the array's axes once");
  }
  for (int64_t& axis : *order) axis = axes[axis];
  axes = *order;
  return absl::OkStatus();
}

absl::StatusOr<ChunkEncoding> ParseCodecs(const Json& parent, std::string_view key, size_t rank) {
  ChunkEncoding encoding{.axis_order = Shape(rank)};
  std::iota(encoding.axis_order.begin(), encoding.axis_order.end(), 0);
  bool have_bytes = false;
  for (const Json& codec : parent[key].items()) {
    const std::string name = NameOf(codec);
    const Json configuration = codec["configuration"];
    if (have_bytes) {
      encoding.codecs.push_back(name);
    } else if (name == "transpose") {
      CF_RETURN_IF_ERROR(Transpose(configuration, encoding.axis_order));
    } else if (name == "bytes" || name == "endian") {
      const Json endian = configuration["endian"];
      encoding.big_endian = endian.AsString() == "big";
      if (!encoding.big_endian && !endian.is_null() && endian.AsString() != "little") {
        return BadMember(configuration, "endian", R"("little" or "big")");
      }
      have_bytes = true;
    } else if (name == kSharding) {
      return Unsupported(
          "shards inside shards, or with other codecs around them, are not supported");
    } else {
      return Unsupported("codec {} is not supported before \"bytes\"", Quoted(name));
    }
  }
  if (!have_bytes) return BadMember(parent, key, "a list with the \"bytes\" codec");
  return encoding;
}

absl::Status ParseSharding(const Json& configuration, ZarrMetadata& metadata) {
  const size_t rank = metadata.shape.size();
  const std::optional<Shape> inner = configuration["chunk_shape"].AsShape();
  if (!inner) return BadMember(configuration, "chunk_shape", "a list of sizes");
  const Json location = configuration["index_location"];
  if (!location.is_null() && location.AsString() != "start" && location.AsString() != "end") {
    return BadMember(configuration, "index_location", R"("start" or "end")");
  }
  CF_ASSIGN_OR_RETURN(metadata.encoding, ParseCodecs(configuration, "codecs", rank));
  CF_ASSIGN_OR_RETURN(const ChunkEncoding index,
                      ParseCodecs(configuration, "index_codecs", rank + 1));
  if (!std::ranges::is_sorted(index.axis_order) ||
      (!index.codecs.empty() && index.codecs != std::vector<std::string>{"crc32c"})) {
    return Unsupported("a shard's index may have only the codecs \"bytes\" and \"crc32c\"");
  }
  metadata.sharding = {std::exchange(metadata.chunk_shape, *inner), index,
                       location.AsString() == "start"};
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ZarrMetadata> ParseZarrV3(const Json& document) {
  CF_RETURN_IF_ERROR(CheckMembers(document));
  const std::optional<Shape> shape = document["shape"].AsShape();
  if (!shape) return BadMember(document, "shape", "a list of sizes");
  const std::string grid = NameOf(document["chunk_grid"]);
  if (!grid.empty() && grid != "regular") {
    return Unsupported("the chunk grid {} is not supported", Quoted(grid));
  }
  const auto chunks = document["chunk_grid"]["configuration"]["chunk_shape"].AsShape();
  if (!chunks) return BadMember(document, "chunk_grid", "a regular grid with a chunk shape");

  ZarrMetadata metadata{.shape = *shape,
                        .dimensions = ParseNames(document["dimension_names"]),
                        .chunk_shape = *chunks};
  CF_ASSIGN_OR_RETURN(metadata.type, ParseType(document));
  CF_ASSIGN_OR_RETURN(metadata.keys, ParseKeys(document));
  const std::vector<Json> codecs = document["codecs"].items();
  if (codecs.size() == 1 && NameOf(codecs[0]) == kSharding) {
    CF_RETURN_IF_ERROR(ParseSharding(codecs[0]["configuration"], metadata));
  } else {
    CF_ASSIGN_OR_RETURN(metadata.encoding, ParseCodecs(document, "codecs", shape->size()));
  }
  CF_RETURN_IF_ERROR(SettleShapes(metadata));
  CF_ASSIGN_OR_RETURN(metadata.fill, ParseFill(document["fill_value"], metadata.type));
  return metadata;
}

}  // namespace chunkfeed::server
