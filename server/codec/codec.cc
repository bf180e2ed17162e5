#include "server/codec/codec.h"

#include <fmt/ranges.h>

#include <array>
#include <string>
#include <vector>

#include "common/text.h"

namespace chunkfeed::server {
namespace {

struct Known {
  std::string_view name;
  absl::StatusOr<CodecRef> (*make)(const CodecSpec&);
};

template <CodecRef (*kMake)()>
absl::StatusOr<CodecRef> Plain(const CodecSpec& /*spec*/) {
  return kMake();
}

class Specified final : public Codec {
 public:
  Specified(CodecRef codec, CodecSpec spec) : codec_(std::move(codec)), spec_(std::move(spec)) {}

  absl::StatusOr<Bytes> Decode(Bytes input, MutableBytes output) const override {
    return codec_->Decode(input, output);
  }
  bool needs_output() const override { return codec_->needs_output(); }
  int64_t BlockTableBytes(int64_t decoded_bytes) const override {
    return codec_->BlockTableBytes(decoded_bytes);
  }
  std::unique_ptr<const BlockTable> ParseBlockTable(Bytes head, int64_t stored_bytes,
                                                    int64_t decoded_bytes) const override {
    return codec_->ParseBlockTable(head, stored_bytes, decoded_bytes);
  }
  int64_t EncodedBound(int64_t bytes) const override { return codec_->EncodedBound(bytes); }
  const CodecSpec* spec() const override { return &spec_; }

 private:
  const CodecRef codec_;
  const CodecSpec spec_;
};

CodecRef Nothing() { return nullptr; }

constexpr auto kKnown = std::to_array<Known>({
    {"adler32", NewChecksum},
    {"astype", NewFilter},
    {"bitround", Plain<Nothing>},
    {"blosc", Plain<NewBlosc>},
    {"bz2", Plain<NewBz2>},
    {"crc32", NewChecksum},
    {"crc32c", NewChecksum},
    {"delta", NewFilter},
    {"fixedscaleoffset", NewFilter},
    {"fletcher32", NewChecksum},
    {"gzip", Plain<NewGzip>},
    {"lz4", Plain<NewLz4>},
    {"lzma", NewLzma},
    {"packbits", Plain<NewPackBits>},
    {"quantize", NewFilter},
    {"shuffle", NewShuffle},
    {"zlib", Plain<NewZlib>},
    {"zstd", Plain<NewZstd>},
});

}  // namespace

absl::Status CodecSpec::Bad(const std::string& key) const {
  if (!parameters.contains(key)) return Damaged("codec {} lacks its {}", Quoted(name), Quoted(key));
  return Unsupported("codec {} is not supported with {} for {}", Quoted(name), Quoted(Get(key)),
                     Quoted(key));
}

CodecRef WithSpec(CodecRef codec, CodecSpec spec) {
  return codec == nullptr ? nullptr
                          : std::make_shared<Specified>(std::move(codec), std::move(spec));
}

absl::StatusOr<CodecRef> NewCodec(const CodecSpec& spec) {
  std::vector<std::string> names;
  for (const Known& known : kKnown) {
    if (known.name == spec.name) {
      CF_ASSIGN_OR_RETURN(CodecRef codec, known.make(spec));
      return WithSpec(std::move(codec), spec);
    }
    names.emplace_back(known.name);
  }
  return Unsupported("codec {} is not supported (these are: {})", Quoted(spec.name),
                     fmt::join(names, ", "));
}

}  // namespace chunkfeed::server
