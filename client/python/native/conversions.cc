#include "client/python/native/conversions.h"

#include <nlohmann/json.hpp>

namespace chunkfeed::python {
namespace {

using Json = nlohmann::ordered_json;

std::optional<int64_t> NumberIfGiven(const Json& json) {
  return json.is_null() ? std::nullopt : std::optional(json.get<int64_t>());
}

Server ServerOf(const Json& json) { return {json.at("address"), json.at("timeout")}; }

}  // namespace

Server ServerFromJson(const std::string& text) { return ServerOf(Json::parse(text)); }

LoaderOptions OptionsFromJson(const std::string& text) {
  const Json json = Json::parse(text);
  const Json& last_batch = json.at("last_batch");
  return {.server = ServerOf(json.at("server")),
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
                                               : LastBatch::kKeep,
          .prefetch = NumberIfGiven(json.at("prefetch"))};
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
                                                       {"coordinate", field.coordinate}};
  }
  return Json{{"format", info.format}, {"fields", fields}}.dump();
}

std::string ToJson(const Stats& stats) {
  return Json{{"samples_per_second", stats.samples_per_second},
              {"bytes_per_second", stats.bytes_per_second},
              {"batches", stats.batches},
              {"samples", stats.samples},
              {"bytes", stats.bytes},
              {"seconds", stats.seconds},
              {"wait_seconds", stats.wait_seconds},
              {"decode_amplification", stats.decode_amplification},
              {"bottleneck", stats.bottleneck},
              {"reader", stats.reader},
              {"transport", stats.transport}}
      .dump();
}

std::string ToJson(const v1::Schema& schema) {
  Json arrays = Json::array();
  for (const v1::Schema::Array& array : schema.arrays()) {
    arrays.push_back(
        {{"name", array.name()}, {"dtype", array.dtype()}, {"sample_shape", array.sample_shape()}});
  }
  return Json{{"arrays", arrays}, {"samples", schema.samples()}, {"warnings", schema.warnings()}}
      .dump();
}

}  // namespace chunkfeed::python
