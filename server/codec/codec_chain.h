#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "server/codec/codec.h"

namespace chunkfeed::server {

// The codecs that a field's chunks went through. Prepared once, then thread-safe.
class CodecChain {
 public:
  CodecChain() = default;
  explicit CodecChain(CodecRef only) : codecs_{std::move(only)} {}

  // In the order in which they were applied when writing.
  absl::Status Append(const CodecSpec& spec);
  absl::Status Append(CodecRef codec);

  // These codecs, and then those of `later` unless that is null.
  std::shared_ptr<const CodecChain> Then(const CodecChain* later) const;

  bool empty() const { return codecs_.empty(); }
  std::span<const CodecRef> codecs() const { return codecs_; }
  // Whether a client can make them all.
  bool has_specs() const { return std::ranges::all_of(codecs_, &Codec::spec); }
  // The only codec, if that can decode part of a chunk; else null.
  const Codec* divisible_codec() const {
    return codecs_.size() == 1 && codecs_[0]->BlockTableBytes(1) > 0 ? codecs_[0].get() : nullptr;
  }

  // For a chunk of `decoded_bytes`: more than any ordinary writer stores, and the
  // room that Decode needs between steps.
  int64_t StoredBound(int64_t decoded_bytes) const { return Bound(codecs_.size(), decoded_bytes); }
  int64_t ScratchBytes(int64_t decoded_bytes) const;

  // Fills `output` exactly, or fails.
  absl::Status Decode(Bytes stored, MutableBytes output, MutableBytes scratch) const;

 private:
  // The most bytes there are after the first `steps` codecs.
  int64_t Bound(size_t steps, int64_t decoded_bytes) const;

  std::vector<std::shared_ptr<const Codec>> codecs_;
};

}  // namespace chunkfeed::server
