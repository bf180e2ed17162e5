#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "common/bytes.h"
#include "common/status.h"

namespace chunkfeed::server {

// The table of one stored chunk whose blocks, all of one size, can be read and decoded singly.
class BlockTable {
 public:
  virtual ~BlockTable() = default;
  virtual int64_t block_bytes() const = 0;
  // From the chunk's start.
  virtual int64_t StoredOffset(int64_t block) const = 0;
  virtual int64_t StoredBytes(int64_t block) const = 0;
  // `output` has block_bytes(), of which the last block may fill less.
  virtual absl::Status Decode(int64_t block, Bytes stored, MutableBytes output) const = 0;
};

// A codec as Zarr's metadata gives it, or one of HDF5's own as NewHdf5Filter names it.
struct CodecSpec {
  std::string name;  // without "numcodecs."
  // As text, since writers quote numbers. Nested ones are named like "filters.0.id".
  std::map<std::string, std::string> parameters;

  std::string Get(const std::string& key, const std::string& otherwise = "") const {
    const auto found = parameters.find(key);
    return found == parameters.end() ? otherwise : found->second;
  }

  // For a parameter that is absent or has the wrong form.
  absl::Status Bad(const std::string& key) const;
};

// Undoes one step from bytes to bytes: a compressor, a checksum or a filter. Thread-safe.
class Codec {
 public:
  virtual ~Codec() = default;

  // Returns the decoded bytes: the front of `output`, or part of `input` where
  // needs_output() is false. Any input is safe, and one that decodes to more than
  // `output` holds is an error.
  virtual absl::StatusOr<Bytes> Decode(Bytes input, MutableBytes output) const = 0;

  virtual bool needs_output() const { return true; }

  // For a codec that can decode part of a chunk: enough of the front to hold any ordinary table.
  virtual int64_t BlockTableBytes(int64_t /*decoded_bytes*/) const { return 0; }
  // Null if anything is unusual. Decoding the whole chunk then says if it is damaged.
  virtual std::unique_ptr<const BlockTable> ParseBlockTable(Bytes /*head*/,
                                                            int64_t /*stored_bytes*/,
                                                            int64_t /*decoded_bytes*/) const {
    return nullptr;
  }

  // More than any ordinary encoder makes of `bytes`.
  virtual int64_t EncodedBound(int64_t bytes) const { return bytes + bytes / 64 + 1024; }

  // What a client can make the same codec from. Null if only the daemon has it.
  virtual const CodecSpec* spec() const { return nullptr; }
};

using CodecRef = std::shared_ptr<const Codec>;

// Null for one whose decoding changes nothing. The error lists the known names.
absl::StatusOr<CodecRef> NewCodec(const CodecSpec& spec);

// The same codec, which now gives that spec. Null stays null.
CodecRef WithSpec(CodecRef codec, CodecSpec spec);

CodecRef NewBlosc();
CodecRef NewBz2();
CodecRef NewCrc32c();
CodecRef NewGzip();
CodecRef NewLz4();
CodecRef NewPackBits();
CodecRef NewZlib();
CodecRef NewZstd();
absl::StatusOr<CodecRef> NewChecksum(const CodecSpec& spec);
absl::StatusOr<CodecRef> NewFilter(const CodecSpec& spec);
absl::StatusOr<CodecRef> NewLzma(const CodecSpec& spec);
absl::StatusOr<CodecRef> NewShuffle(const CodecSpec& spec);

}  // namespace chunkfeed::server
