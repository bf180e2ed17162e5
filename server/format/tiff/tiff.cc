#include "server/format/tiff/tiff.h"

#include <algorithm>
#include <atomic>

#include "common/hash.h"
#include "common/module.h"
#include "common/text.h"
#include "server/dataset/cf_attributes.h"
#include "server/dataset/computed_field.h"
#include "server/format/tiff/band_scaling.h"
#include "server/format/tiff/geotiff.h"
#include "server/format/tiff/image_field.h"
#include "server/format/tiff/read_ahead.h"
#include "server/metadata/fill_value.h"

namespace chunkfeed::server {
namespace {

absl::StatusOr<const TiffLibrary*> LoadTiffLibrary() {
  // A folder's every file asks for it.
  static std::atomic<const TiffLibrary*> loaded = nullptr;
  if (const TiffLibrary* library = loaded) return library;
  const absl::StatusOr<void*> entry = LoadModule("tiff", kTiffEntryPoint);
  if (absl::IsUnimplemented(entry.status()))
    return Within("it is a TIFF, and this daemon was built without TIFF", entry.status());
  CF_RETURN_IF_ERROR(entry.status());
  return loaded = reinterpret_cast<const TiffLibrary* (*)()>(*entry)();
}

absl::Status ApplyGdalTags(const TiffImage& image, Field& field) {
  const Json nodata = ParseNodata(image.tags);
  const absl::StatusOr<std::vector<BandScale>> scales =
      ParseBandScales(image.tags, image.page.bands());
  std::vector<std::pair<std::string, Json>> attributes;
  if (!nodata.is_null()) {
    attributes.emplace_back("_FillValue", nodata);
    if (!field.fill.empty()) field.fill = ParseFill(nodata, field.type).value_or(field.fill);
  }
  if (scales.ok() && !scales->empty()) {
    attributes.emplace_back("scale_factor", Json::Of(scales->front().scale));
    attributes.emplace_back("add_offset", Json::Of(scales->front().offset));
  }
  ApplyCfAttributes(attributes.empty() ? Json() : Json::Object(attributes), field);
  if (!field.packing) return absl::OkStatus();
  absl::Status& problem = field.packing->problem;
  problem.Update(scales.status());
  if (!problem.ok() || std::ranges::adjacent_find(*scales, std::not_equal_to()) == scales->end())
    return absl::OkStatus();
  const auto band = std::ranges::find(image.axes, TiffAxis::Role::kBand, &TiffAxis::role);
  CF_ASSIGN_OR_RETURN(Field scaled, ScaledByBand(field, band - image.axes.begin(), *scales));
  field.unpacked = std::make_shared<const Field>(std::move(scaled));
  problem = Unusable(
      "its bands have unlike scales or offsets, which are not applied to joined files; set "
      "mask_and_scale to false, and give them to normalize");
  return absl::OkStatus();
}

void AddCoordinates(const FilePath& path, const Version& version, const TiffImage& image,
                    Dataset& dataset) {
  const std::optional<GeoGrid> grid = ParseGeoGrid(image.tags);
  for (const TiffAxis& axis : image.axes) {
    const bool is_y = axis.role == TiffAxis::Role::kY && axis.name == "y";
    if (!grid || (!is_y && (axis.role != TiffAxis::Role::kX || axis.name != "x"))) continue;
    const auto compute = [along = is_y ? grid->y : grid->x](MutableBytes values) {
      for (int64_t i = 0; 8 * i < std::ssize(values); ++i)
        Store(along.first + Real(i) * along.step, &values[8 * i]);
    };
    Field field =
        ComputedField(path, version, axis.name, {Kind::kFloat, 8}, {axis.length}, compute);
    field.dimensions = {axis.name};
    field.coordinate = true;
    dataset.Add(axis.name, std::move(field));
  }
}

absl::Status AddImage(const TiffLibrary& library, const FilePath& path, MetadataReader& file_reader,
                      Dataset& dataset) {
  ReadAhead source(file_reader);
  CF_ASSIGN_OR_RETURN(const std::unique_ptr<TiffDirectories> directories, library.Open(source));
  CF_ASSIGN_OR_RETURN(TiffImage image, ReadTiffImage(*directories, source.size(), path.name));
  dataset.memory_bytes += std::ssize(image.ranges) * int64_t{sizeof(TiffRange)};
  CF_ASSIGN_OR_RETURN(Field field, ImageField(library, path, file_reader.version(), image));
  CF_RETURN_IF_ERROR(ApplyGdalTags(image, field));
  if (image.other_file) {
    dataset.Add("data",
                Unsupported("its OME-XML has some of the image in another file, {}, and such "
                            "references are not followed; the field \"pages\" has this "
                            "file's own pages",
                            Quoted(*image.other_file)));
  }
  dataset.Add(image.other_file ? "pages" : "data", std::move(field));
  AddCoordinates(path, file_reader.version(), image, dataset);
  return absl::OkStatus();
}

}  // namespace

absl::Status OpenTiff(const FilePath& path, MetadataReader& file_reader, Dataset& dataset) {
  dataset.format = "tiff";
  CF_ASSIGN_OR_RETURN(const TiffLibrary* library, LoadTiffLibrary());
  const absl::Status status = AddImage(*library, path, file_reader, dataset);
  if (absl::IsUnimplemented(status)) return dataset.AddOnly(status);
  return absl::IsDataLoss(status) ? Within("field \"data\"", status) : status;
}

}  // namespace chunkfeed::server
