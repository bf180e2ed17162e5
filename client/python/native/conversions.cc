#include "client/python/native/conversions.h"

#include <bit>
#include <nlohmann/json.hpp>

#include "client/cpp/loader/stats_json.h"
#include "proto/values.h"

namespace chunkfeed::python {
namespace {

using Json = nlohmann::ordered_json;

std::optional<int64_t> NumberIfGiven(const Json& json) {
  return json.is_null() ? std::nullopt : std::optional(json.get<int64_t>());
}

Server ServerOf(const Json& json) {
  return {json.at("address"), json.at("timeout"),  json.at("token"),
          json.at("tls_ca"),  json.at("tls_cert"), json.at("tls_key")};
}

Dimension DimensionOf(const Json& json) {
  return json.is_string() ? Dimension(json.get<std::string>()) : json.get<int>();
}

std::vector<Dimension> DimensionsOf(const Json& json) {
  std::vector<Dimension> dimensions;
  for (const Json& each : json) dimensions.push_back(DimensionOf(each));
  return dimensions;
}

int64_t IntegerOf(const Json& json) { return json.get<int64_t>(); }

// JSON has no NaN, so a float's bits come as an integer.
double RealOf(const Json& bits) { return std::bit_cast<double>(bits.get<int64_t>()); }

std::vector<double> RealsOf(const Json& json) {
  std::vector<double> values;
  for (const Json& bits : json) values.push_back(RealOf(bits));
  return values;
}

template <typename Convert>
auto ByName(const Json& json, Convert convert) {
  std::map<std::string, decltype(convert(json))> result;
  for (const auto& [name, value] : json.items()) result[name] = convert(value);
  return result;
}

// `pairs` are each a dimension and a value.
template <typename Value, typename Convert>
std::map<Dimension, Value> ByDimension(const Json& pairs, Convert convert) {
  std::map<Dimension, Value> result;
  for (const Json& pair : pairs) result[DimensionOf(pair[0])] = convert(pair[1]);
  return result;
}

template <typename Variant>
Variant NumberOrList(const Json& json) {
  return json.is_array() ? Variant(json.get<std::vector<int64_t>>()) : json.get<int64_t>();
}

Selection SelectionOf(const Json& json) {
  if (!json.is_object()) return NumberOrList<Selection>(json);
  return Slice{NumberIfGiven(json.at("start")), NumberIfGiven(json.at("stop")),
               NumberIfGiven(json.at("step")).value_or(1)};
}

Constant ConstantOf(const Json& json) {
  return {RealsOf(json.at("bits")), json.at("shape").get<std::vector<int64_t>>()};
}

Normalization NormalizationOf(const Json& pair) {
  return {ConstantOf(pair[0]), ConstantOf(pair[1])};
}

ShuffleBlock ShuffleBlockOf(const Json& json) {
  if (json.is_string()) return json.get<std::string>();
  ShuffleBlock block;
  block.lengths = ByDimension<int64_t>(json, IntegerOf);
  return block;
}

Location PlaceOf(const Json& json) {
  return json.is_array() ? Location::List(json.get<std::vector<std::string>>())
                         : json.get<std::string>();
}

// A float comes as its bits, in a list.
NullFills NullsOf(const Json& json) {
  NullFills result;
  for (const auto& [name, value] : json.items()) {
    if (value.is_array()) {
      result[name] = std::bit_cast<double>(value[0].get<int64_t>());
    } else if (value.is_number_unsigned()) {
      result[name] = value.get<uint64_t>();
    } else {
      result[name] = value.get<int64_t>();
    }
  }
  return result;
}

Categories CategoriesOf(const Json& json) {
  if (json.is_string()) return AutoCategories();
  return json.is_array() ? Categories(json.get<std::vector<std::string>>()) : json.get<int64_t>();
}

// What JSON has no type for comes as an integer, under the name of its kind.
Filter::Value FilterValueOf(const Json& json) {
  if (json.is_null()) return {};
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_string()) return json.get<std::string>();
  if (json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX) return json.get<uint64_t>();
  if (json.is_number()) return json.get<int64_t>();
  const auto number = json.front().get<int64_t>();
  if (json.contains("bits")) return std::bit_cast<double>(number);
  const std::chrono::nanoseconds span(number);
  return json.contains("time") ? Filter::Value(Filter::Time(span)) : span;
}

Filters FiltersOf(const Json& json) {
  Filters filters;
  for (const Json& tests : json) {
    std::vector<Filter>& all = filters.emplace_back();
    for (const Json& test : tests) {
      all.push_back({test[0], test[1]});
      for (const Json& value : test[2]) all.back().values.push_back(FilterValueOf(value));
    }
  }
  return filters;
}

std::vector<Label> LabelsOf(const Json& json) {
  std::vector<Label> labels;
  for (const Json& label : json) labels.push_back(FilterValueOf(label));
  return labels;
}

LabelSelection LabelSelectionOf(const Json& json) {
  if (json.is_array()) return LabelsOf(json);
  if (!json.contains("step")) return FilterValueOf(json);
  return LabelSlice{FilterValueOf(json.at("start")), FilterValueOf(json.at("stop")),
                    NumberIfGiven(json.at("step")).value_or(1)};
}

Boundaries BoundariesOf(const Json& json) {
  if (json.is_array()) return json.get<std::vector<int64_t>>();
  return json == "gaps" ? Boundary::kGaps : Boundary::kFiles;
}

OutputSpec OutputOf(const Json& json) {
  OutputSpec output = {.channels = DimensionsOf(json.at("channels")),
                       .window = ByDimension<Window>(json.at("window"), NumberOrList<Window>)};
  if (const Json& fields = json.at("fields"); fields.is_string()) {
    output.fields = fields.get<std::string>();
  } else {
    output.fields = fields.get<std::vector<std::string>>();
  }
  return output;
}

FieldStatistics FieldStatisticsOf(const Json& json) {
  std::vector<std::vector<Label>> coordinates;
  for (const Json& labels : json.at("coordinates")) coordinates.push_back(LabelsOf(labels));
  return {.dimensions = DimensionsOf(json.at("dimensions")),
          .coordinates = std::move(coordinates),
          .count = RealsOf(json.at("count")),
          .mean = RealsOf(json.at("mean")),
          .deviation = RealsOf(json.at("std")),
          .min = RealsOf(json.at("min")),
          .max = RealsOf(json.at("max"))};
}

// A loader that an earlier version pickled has none of these.
void SetLaterOptions(const Json& json, LoaderOptions& options) {
  const auto get = [&json](const char* key) -> const Json& {
    static const Json kAbsent;
    return json.contains(key) ? json.at(key) : kAbsent;
  };
  options.shuffle_block = ShuffleBlockOf(get("shuffle_block"));
  options.epoch_size = NumberIfGiven(get("epoch_size"));
  options.weights = RealsOf(get("weights"));
  options.flip = DimensionsOf(get("flip"));
  options.sel = ByDimension<LabelSelection>(get("sel"), LabelSelectionOf);
  options.periodic = ByDimension<double>(get("periodic"), RealOf);
  options.stride_of_all = NumberIfGiven(get("stride_of_all"));
  options.edges = get("edges") == "shift" ? Edges::kShift
                  : get("edges") == "pad" ? Edges::kPad
                                          : Edges::kDrop;
  options.boundaries = ByDimension<Boundaries>(get("boundaries"), BoundariesOf);
  options.scale = ByName(
      get("scale"), [](const Json& factors) { return ByDimension<int64_t>(factors, IntegerOf); });
  options.min_valid = ByName(get("min_valid"), RealOf);
  options.decode = get("decode") == "client" ? Decode::kClient : Decode::kDaemon;
  options.origins = json.value("origins", false);
  options.labels = get("labels") == "folder" ? Labels::kFolder : Labels::kNone;
  options.statistics = ByName(get("statistics"), FieldStatisticsOf);
  options.outputs = ByName(get("outputs"), OutputOf);
  options.fill_nan = ByName(get("fill_nan"), RealOf);
  if (const Json& bits = get("fill_nan_of_all"); !bits.is_null())
    options.fill_nan_of_all = RealOf(bits);
}

Json DimensionJson(const Dimension& dimension) {
  return std::visit([](const auto& value) { return Json(value); }, dimension);
}

// The inverse of FilterValueOf.
struct LabelJson {
  Json operator()(std::monostate /*null*/) const { return nullptr; }
  Json operator()(double number) const { return {{"bits", std::bit_cast<int64_t>(number)}}; }
  Json operator()(Filter::Time time) const { return {{"time", time.time_since_epoch().count()}}; }
  Json operator()(std::chrono::nanoseconds span) const { return {{"duration", span.count()}}; }
  Json operator()(const auto& value) const { return value; }
};

Json BitsJson(const std::vector<double>& values) {
  Json bits = Json::array();
  for (const double value : values) bits.push_back(std::bit_cast<int64_t>(value));
  return bits;
}

Json GridJson(const v1::Schema::Grid& grid) {
  Json dimensions = Json::array();
  for (const v1::Schema::Grid::Origins& origins : grid.dimensions()) {
    Json runs = Json::array();
    for (const auto& run : origins.runs()) runs.push_back({run.first(), run.step(), run.count()});
    dimensions.push_back({{"dimension", DimensionJson(FromMessage(origins.dimension()))},
                          {"runs", std::move(runs)}});
  }
  return {{"dimensions", std::move(dimensions)}, {"file", grid.file()}, {"source", grid.source()}};
}

// Names from files may be any bytes.
std::string Dump(const Json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

}  // namespace

Location LocationFromJson(const std::string& text) {
  const Json json = Json::parse(text);
  const Json& place = json.at("place");
  Location location = place.is_object() ? Location::Dict({}) : PlaceOf(place);
  if (place.is_object()) {
    for (const auto& [key, value] : place.items()) location.dict.emplace_back(key, PlaceOf(value));
  }
  location.concat = json.at("concat");
  // A loader that an earlier version pickled has none of these.
  location.storage_options = json.value("storage_options", location.storage_options);
  location.allow_urls = json.value("allow_urls", location.allow_urls);
  location.disk_cache = json.value("disk_cache", "");
  location.disk_cache_size = json.value("disk_cache_size", "");
  location.revision = json.value("revision", "");
  location.concat_dimension = json.value("concat_dimension", "");
  location.groups = json.value("groups", "");
  location.decode_times = json.value("decode_times", false);
  if (const Json raw = json.value("raw", Json()); !raw.is_null())
    location.raw = {raw.at("dtype"), raw.at("shape"), raw.at("offset")};
  location.join_lists = json.value("join_lists", false);
  const Json categories = json.value("categories", Json());
  for (const auto& [name, value] : categories.items())
    location.categories[name] = CategoriesOf(value);
  location.filters = FiltersOf(json.value("filters", Json()));
  location.files_apart = json.value("files_apart", false);
  return location;
}

Server ServerFromJson(const std::string& text) { return ServerOf(Json::parse(text)); }

NullFills NullFillsFromJson(const std::string& text) { return NullsOf(Json::parse(text)); }

std::vector<Dimension> DimensionsFromJson(const std::string& text) {
  return DimensionsOf(Json::parse(text));
}

LoaderOptions OptionsFromJson(const std::string& text) {
  const Json json = Json::parse(text);
  const Json& mask = json.at("mask_and_scale");
  const Json& last_batch = json.at("last_batch");
  const Json& ragged = json.at("ragged");
  LoaderOptions options = {
      .server = ServerOf(json.at("server")),
      .batch_size = json.at("batch_size"),
      .fields = json.at("fields"),
      .device = json.at("device"),
      .shuffle = json.at("shuffle"),
      .seed = json.at("seed"),
      .shuffle_buffer = json.at("shuffle_buffer"),
      .rank = NumberIfGiven(json.at("rank")),
      .world_size = NumberIfGiven(json.at("world_size")),
      .last_batch = last_batch == "pad"    ? LastBatch::kPad
                    : last_batch == "drop" ? LastBatch::kDrop
                    : last_batch == "wrap" ? LastBatch::kWrap
                                           : LastBatch::kKeep,
      .select = ByDimension<Selection>(json.at("select"), SelectionOf),
      .window = ByDimension<Window>(json.at("window"), NumberOrList<Window>),
      .stride = ByDimension<int64_t>(json.at("stride"), IntegerOf),
      .mask_and_scale = mask.is_null() ? std::nullopt : std::optional(mask.get<bool>()),
      .stack = json.at("stack"),
      .normalize = ByName(json.at("normalize"), NormalizationOf),
      .dtype = json.at("dtype"),
      .dtype_of_kind = json.at("dtype_of_kind"),
      .transpose = json.at("transpose"),
      .ragged = ragged == "pad"      ? Ragged::kPad
                : ragged == "window" ? Ragged::kWindow
                                     : Ragged::kError,
      .missing_chunks =
          json.at("missing_chunks") == "error" ? MissingChunks::kError : MissingChunks::kFill,
      .fill_nulls = NullsOf(json.at("fill_nulls")),
      .prefetch = NumberIfGiven(json.at("prefetch"))};
  SetLaterOptions(json, options);
  return options;
}

std::string ToJson(const std::map<std::string, FieldStatistics>& statistics) {
  Json fields = Json::object();
  for (const auto& [name, field] : statistics) {
    Json dimensions = Json::array();
    Json coordinates = Json::array();
    for (size_t i = 0; i < field.dimensions.size(); ++i) {
      dimensions.push_back(DimensionJson(field.dimensions[i]));
      Json& labels = coordinates.emplace_back(Json::array());
      for (const Label& label : field.coordinates[i])
        labels.push_back(std::visit(LabelJson(), label));
    }
    fields[name] = {{"count", BitsJson(field.count)},       {"mean", BitsJson(field.mean)},
                    {"std", BitsJson(field.deviation)},     {"min", BitsJson(field.min)},
                    {"max", BitsJson(field.max)},           {"dimensions", std::move(dimensions)},
                    {"coordinates", std::move(coordinates)}};
  }
  return Dump(fields);
}

std::string ToJson(const DatasetInfo& info) {
  Json fields = Json::object();
  for (const FieldInfo& field : info.fields) {
    fields[field.name] = !field.problem.empty() ? Json{{"problem", field.problem}}
                                                : Json{{"dtype", field.dtype},
                                                       {"shape", field.shape},
                                                       {"chunk_shape", field.chunk_shape},
                                                       {"dimensions", field.dimensions},
                                                       {"codecs", field.codecs},
                                                       {"coordinate", field.coordinate},
                                                       {"ragged_axes", field.ragged_axes},
                                                       {"attributes", field.attributes}};
  }
  return Dump({{"format", info.format}, {"fields", fields}});
}

std::string ToJson(const Stats& stats) { return client::StatsJson(stats).dump(); }

std::string ToJson(const v1::Schema& schema) {
  Json arrays = Json::array();
  for (int i = 0; i < schema.arrays_size(); ++i) {
    const v1::Schema::Array& array = schema.arrays(i);
    // An older daemon names no axes.
    const auto& axes =
        i < schema.axes_size() ? schema.axes(i) : v1::Schema::Axes::default_instance();
    arrays.push_back({{"name", array.name()},
                      {"dtype", array.dtype()},
                      {"sample_shape", array.sample_shape()},
                      {"dimensions", axes.dimensions()},
                      {"channels", axes.channels()}});
  }
  Json grids = Json::array();
  for (const v1::Schema::Grid& grid : schema.grids()) grids.push_back(GridJson(grid));
  Json categories = Json::object();
  for (const auto& each : schema.categories()) categories[each.first] = each.second.values();
  const auto ids = schema.order().find("snapshot");
  return Dump({{"arrays", arrays},
               {"grids", std::move(grids)},
               {"samples", schema.samples()},
               {"categories", categories},
               {"snapshots", ids == schema.order().end() ? "" : ids->second}});
}

}  // namespace chunkfeed::python
