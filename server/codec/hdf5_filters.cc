#include "server/codec/hdf5_filters.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "common/text.h"

namespace chunkfeed::server {
namespace {

constexpr const char* kHdf5CodecName = "hdf5";

struct RegisteredFilter {
  int64_t id;
  std::string_view name;
  // It is not read if both are null.
  const char* zarr_codec = nullptr;
  absl::StatusOr<CodecRef> (*make)(FilterValues) = nullptr;
};

template <CodecRef (*kMake)()>
absl::StatusOr<CodecRef> WithoutValues(FilterValues /*values*/) {
  return kMake();
}

absl::StatusOr<CodecRef> ShuffleFilter(FilterValues values) {
  if (values.empty()) return Damaged("its shuffle filter lacks the size of an element");
  return NewCodec({"shuffle", {{"elementsize", std::to_string(values[0])}}});
}

// It packs only numbers that do not fill their bytes, which cannot be served in any case.
absl::StatusOr<CodecRef> NbitFilter(FilterValues values) {
  if (values.size() > 1 && values[1] == 1) return CodecRef();
  return Unsupported("the HDF5 filter \"nbit\" is not supported where it leaves out bits");
}

constexpr auto kRegisteredFilters = std::to_array<RegisteredFilter>({
    {1, "deflate", "zlib"},
    {2, "shuffle", nullptr, ShuffleFilter},
    {3, "fletcher32", nullptr, WithoutValues<NewHdf5Fletcher32>},
    {4, "szip", nullptr, NewSzip},
    {5, "nbit", nullptr, NbitFilter},
    {6, "scaleoffset", nullptr, NewScaleOffsetFilter},
    {305, "LZO"},
    {307, "bzip2", "bz2"},
    {32000, "lzf", nullptr, WithoutValues<NewLzf>},
    {32001, "blosc", "blosc"},
    {32003, "Snappy"},
    {32004, "lz4", nullptr, WithoutValues<NewHdf5Lz4>},
    {32008, "bitshuffle", nullptr, NewBitshuffle},
    {32013, "ZFP"},
    {32015, "zstd", "zstd"},
    {32017, "SZ"},
    {32018, "FCIDECOMP"},
    {32019, "JPEG"},
    {32024, "SZ3"},
    {32026, "Blosc2"},
    {32028, "SPERR"},
});

}  // namespace

absl::StatusOr<Hdf5Filter> NewHdf5Filter(int64_t id, std::string_view own_name,
                                         FilterValues values) {
  const auto known = std::ranges::find(kRegisteredFilters, id, &RegisteredFilter::id);
  if (known == kRegisteredFilters.end() || (!known->zarr_codec && !known->make)) {
    return Unsupported(
        "the HDF5 filter {} ({}) is not supported; rewrite it with another, as h5repack -f SHUF "
        "-f GZIP=4 does",
        Quoted(known == kRegisteredFilters.end() ? own_name : known->name), id);
  }
  CF_ASSIGN_OR_RETURN(CodecRef codec,
                      known->make ? known->make(values) : NewCodec({known->zarr_codec}));
  if (codec != nullptr && codec->spec() == nullptr) {
    codec = WithSpec(
        codec, {kHdf5CodecName,
                {{"id", std::to_string(id)}, {"values", fmt::to_string(fmt::join(values, ","))}}});
  }
  return Hdf5Filter{known->name, std::move(codec)};
}

absl::StatusOr<CodecRef> NewCodecOrHdf5Filter(const CodecSpec& spec) {
  if (spec.name != kHdf5CodecName) return NewCodec(spec);
  const std::optional<int64_t> id = ParseNumber<int64_t>(spec.Get("id"));
  if (!id) return spec.Bad("id");
  const std::string listed = spec.Get("values");
  std::vector<uint32_t> values;
  for (const std::string_view text :
       listed.empty() ? std::vector<std::string_view>() : Split(listed, ',')) {
    const std::optional<uint32_t> value = ParseNumber<uint32_t>(text);
    if (!value) return spec.Bad("values");
    values.push_back(*value);
  }
  CF_ASSIGN_OR_RETURN(const Hdf5Filter filter, NewHdf5Filter(*id, "", values));
  return filter.codec;
}

}  // namespace chunkfeed::server
