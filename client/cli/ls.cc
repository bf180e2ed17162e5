#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "client/cli/commands.h"
#include "client/cpp/field_reader.h"
#include "client/cpp/locations.h"
#include "client/cpp/raise.h"
#include "common/shape.h"

namespace chunkfeed::cli {
namespace {

using Json = nlohmann::ordered_json;
using Row = std::vector<std::string>;

// A row's last cell does not widen its column.
void PrintTable(const std::vector<Row>& rows) {
  std::vector<size_t> widths(rows[0].size());
  for (const Row& row : rows) {
    for (size_t i = 0; i + 1 < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size() + 2);
  }
  for (const Row& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) line += fmt::format("{:<{}}", row[i], widths[i]);
    fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

void PrintFields(const DatasetInfo& info, bool as_json) {
  Json fields = Json::array();
  std::vector<Row> rows = {{"FIELD", "TYPE", "SHAPE", "CHUNKS", "CODECS", "DIMENSIONS"}};
  for (const FieldInfo& field : info.fields) {
    if (!field.problem.empty()) {
      fields.push_back({{"name", field.name}, {"problem", field.problem}});
      rows.push_back({field.name, "not served: " + field.problem});
      continue;
    }
    fields.push_back({{"name", field.name},
                      {"dtype", field.dtype},
                      {"shape", field.shape},
                      {"chunk_shape", field.chunk_shape},
                      {"dimensions", field.dimensions},
                      {"codecs", field.codecs},
                      {"coordinate", field.coordinate}});
    Row names = field.dimensions;
    std::ranges::replace(names, "", "-");
    if (std::ranges::count(names, "-") == std::ssize(names)) names.clear();
    rows.push_back(
        {field.name, field.dtype, FormatShape(field.shape), FormatShape(field.chunk_shape),
         field.codecs.empty() ? "none" : fmt::format("{}", fmt::join(field.codecs, ", ")),
         fmt::format("{}{}", fmt::join(names, ", "), field.coordinate ? " (coordinate)" : "")});
  }
  if (info.format.ends_with(" folder"))
    rows.push_back({"Each file is a sample, and these are the first one's shapes."});
  as_json ? fmt::print("{}\n", Json{{"format", info.format}, {"fields", fields}}.dump(2))
          : PrintTable(rows);
}

void PrintDatasets(const v1::ListResponse& listing, bool as_json) {
  Json datasets = Json::array();
  std::vector<Row> rows = {{"DATASET", "FORMAT"}};
  for (const v1::ListResponse::Entry& entry : listing.datasets()) {
    datasets.push_back({{"path", entry.path()}, {"format", entry.format()}});
    rows.push_back({entry.path(), entry.format()});
  }
  if (listing.truncated()) rows.push_back({"... and more; list a folder further down"});
  if (datasets.empty()) rows = {{"no datasets found"}};
  as_json
      ? fmt::print("{}\n", Json{{"datasets", datasets}, {"truncated", listing.truncated()}}.dump(2))
      : PrintTable(rows);
}

}  // namespace

void Ls(const Target& target) {
  const auto connection = client::ValueOrRaise(client::Connection::Open(target.server));
  absl::Status no_dataset;
  if (!target.paths.empty()) {
    const absl::StatusOr<DatasetInfo> info = client::Describe(
        *connection, client::ValueOrRaise(client::Resolve(target.dataset(), target.server)), "");
    if (!absl::IsNotFound(info.status()) || target.paths.size() > 1)
      return PrintFields(client::ValueOrRaise(info), target.json);
    no_dataset = info.status();
  }
  v1::ListRequest request;
  request.set_folder(client::ValueOrRaise(
      client::Resolve(target.paths.empty() ? std::string(".") : target.paths[0], target.server)));
  const absl::StatusOr<v1::ListResponse> listing = connection->List(request);
  if (!listing.ok() || listing->datasets().empty()) client::Raise(no_dataset);
  PrintDatasets(client::ValueOrRaise(listing), target.json);
}

}  // namespace chunkfeed::cli
