#include "server/codec/codec_chain.h"

namespace chunkfeed::server {

absl::Status CodecChain::Append(std::string_view name) {
  constexpr size_t kMostCodecs = 6;  // keeps the sum of their bounds inside 64 bits
  if (codecs_.size() == kMostCodecs) return Unsupported("more than {} codecs", kMostCodecs);
  CF_ASSIGN_OR_RETURN(std::shared_ptr<const Codec> codec, NewCodec(name));
  codecs_.push_back(std::move(codec));
  return absl::OkStatus();
}

int64_t CodecChain::Bound(size_t steps, int64_t decoded_bytes) const {
  for (size_t i = 0; i < steps; ++i) decoded_bytes = codecs_[i]->EncodedBound(decoded_bytes);
  return decoded_bytes;
}

int64_t CodecChain::ScratchBytes(int64_t decoded_bytes) const {
  int64_t bytes = 0;
  for (size_t i = 1; i < codecs_.size(); ++i) {
    if (codecs_[i]->needs_output()) bytes += Bound(i, decoded_bytes);
  }
  return bytes;
}

absl::Status CodecChain::Decode(Bytes stored, MutableBytes output, MutableBytes scratch) const {
  Bytes bytes = stored;
  for (size_t i = codecs_.size(); i-- > 0;) {
    MutableBytes target = output;
    if (i > 0 && codecs_[i]->needs_output()) {
      target = scratch.first(Bound(i, std::ssize(output)));
      scratch = scratch.subspan(target.size());
    }
    CF_ASSIGN_OR_RETURN(bytes, codecs_[i]->Decode(bytes, target));
  }
  if (bytes.size() != output.size()) {
    return Damaged("it decodes to {} bytes, expected {}", bytes.size(), output.size());
  }
  if (bytes.data() != output.data()) std::memcpy(output.data(), bytes.data(), bytes.size());
  return absl::OkStatus();
}

}  // namespace chunkfeed::server
