#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "common/bytes.h"
#include "common/status.h"

namespace chunkfeed::server {

// Undoes one step from bytes to bytes: a compressor or a checksum. Thread-safe.
class Codec {
 public:
  virtual ~Codec() = default;

  // Returns the decoded bytes: the front of `output`, or part of `input` where
  // needs_output() is false. Any input is safe, and one that decodes to more than
  // `output` holds is an error.
  virtual absl::StatusOr<Bytes> Decode(Bytes input, MutableBytes output) const = 0;

  virtual bool needs_output() const { return true; }
  virtual bool is_blosc() const { return false; }

  // More than any ordinary encoder makes of `bytes`.
  virtual int64_t EncodedBound(int64_t bytes) const { return bytes + bytes / 64 + 1024; }
};

// By its name in Zarr metadata. The error lists the known names.
absl::StatusOr<std::shared_ptr<const Codec>> NewCodec(std::string_view name);

std::shared_ptr<const Codec> NewBlosc();
std::shared_ptr<const Codec> NewCrc32c();
std::shared_ptr<const Codec> NewGzip();
std::shared_ptr<const Codec> NewZlib();
std::shared_ptr<const Codec> NewZstd();

}  // namespace chunkfeed::server
