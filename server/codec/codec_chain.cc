#include "server/codec/codec_chain.h"

#include <algorithm>

namespace chunkfeed::server {

absl::Status CodecChain::Append(const CodecSpec& spec) {
  CF_ASSIGN_OR_RETURN(CodecRef codec, NewCodec(spec));
  return codec == nullptr ? absl::OkStatus() : Append(std::move(codec));
}

absl::Status CodecChain::Append(CodecRef codec) {
  constexpr size_t kMostCodecs = 12;
  if (codecs_.size() == kMostCodecs) return Unsupported("more than {} codecs", kMostCodecs);

  codecs_.push_back(std::move(codec));
  return absl::OkStatus();
}

std::shared_ptr<const CodecChain> CodecChain::Then(const CodecChain* later) const {
  auto chain = std::make_shared<CodecChain>(*this);
  if (later != nullptr)
    chain->codecs_.insert(chain->codecs_.end(), later->codecs_.begin(), later->codecs_.end());
  return chain;
}

int64_t CodecChain::Bound(size_t steps, int64_t decoded_bytes) const {
  for (size_t i = 0; i < steps; ++i) {
    // Far beyond any memory, and far inside 64 bits.
    constexpr int64_t kMostBytes = int64_t{1} << 52;
    decoded_bytes = codecs_[i]->EncodedBound(std::min(decoded_bytes, kMostBytes));
  }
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
  if (bytes.data() != output.data() && !bytes.empty())
    std::memcpy(output.data(), bytes.data(), bytes.size());
  return absl::OkStatus();
}

}  // namespace chunkfeed::server
