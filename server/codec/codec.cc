#include "server/codec/codec.h"

#include <array>
#include <string>
#include <vector>

#include "common/text.h"

namespace chunkfeed::server {
namespace {

struct Known {
  std::string_view name;
  std::shared_ptr<const Codec> (*make)();
};

constexpr auto kKnown = std::to_array<Known>({
    {"blosc", NewBlosc},
    {"crc32c", NewCrc32c},
    {"gzip", NewGzip},
    {"zlib", NewZlib},
    {"zstd", NewZstd},
});

}  // namespace

absl::StatusOr<std::shared_ptr<const Codec>> NewCodec(std::string_view name) {
  std::vector<std::string> names;
  for (const Known& known : kKnown) {
    if (known.name == name) return known.make();
    names.emplace_back(known.name);
  }
  return Unsupported("codec {} is not supported (these are: {})", Quoted(name), Listed(names));
}

}  // namespace chunkfeed::server
