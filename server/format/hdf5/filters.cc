#include "server/format/hdf5/filters.h"

#include "server/codec/hdf5_filters.h"
#include "server/format/hdf5/file.h"

namespace chunkfeed::server::hdf5 {

absl::StatusOr<FilterPipeline> FilterPipeline::Parse(Cursor message) {
  const int64_t version = message.Number(1);
  const size_t count = message.Number(1);
  message.Skip(version == 1 ? 6 : 0);
  if (version < 1 || version > 2) return VersionError("filter pipeline", version);
  if (count > kMostFilters) return Unsupported("it has over {} filters", kMostFilters);
  FilterPipeline pipeline;
  for (size_t i = 0; i < count; ++i) {
    const int64_t id = message.Number(2);
    const int64_t name_bytes = version == 1 || id >= 256 ? message.Number(2) : 0;
    message.Skip(2);  // whether the writer could do without it
    std::vector<uint32_t> values(message.Number(2));
    const std::string_view own_name = message.Take(name_bytes);
    for (uint32_t& value : values) value = message.Bits(4);
    message.Skip(version == 1 ? std::ssize(values) % 2 * 4 : 0);
    if (!message.ok()) return Damaged("its list of filters is cut short");
    CF_ASSIGN_OR_RETURN(const Hdf5Filter filter,
                        NewHdf5Filter(id, own_name.substr(0, own_name.find('\0')), values));
    pipeline.codecs_.push_back(filter.codec);
    pipeline.names_.emplace_back(filter.name);
  }
  return pipeline;
}

CodecChain FilterPipeline::Chain(uint32_t skipped) const {
  CodecChain chain;
  for (size_t i = 0; i < codecs_.size(); ++i) {
    if ((skipped >> i & 1) == 0 && codecs_[i] != nullptr) CF_CHECK(chain.Append(codecs_[i]).ok());
  }
  return chain;
}

}  // namespace chunkfeed::server::hdf5
