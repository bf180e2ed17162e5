// The one description that every format is reduced to. Nothing that reads it
// knows the format. Once pinned it is immutable, and any thread may use it.

#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "common/bytes.h"
#include "common/element_type.h"
#include "common/shape.h"
#include "server/codec/codec_chain.h"
#include "server/format/packing.h"
#include "server/io/folder.h"

namespace chunkfeed::server {

struct ByteRange {
  int64_t offset = 0;
  int64_t bytes = 0;
};

// Where one chunk is in its file, and what it looks like once decoded.
struct Placement {
  bool missing = false;

  // The stored bytes are `runs` ranges like `first`, each `pitch` bytes after the last.
  ByteRange first;
  int64_t runs = 1;
  int64_t pitch = 0;

  int64_t decoded_bytes = 0;
  Shape shape;  // if it is not the field's chunk shape
  Shape strides;
  bool big_endian = false;

  int64_t stored_bytes() const { return first.bytes * runs; }
};

// Finds a field's chunks, which are numbered in C order over the chunk grid. It does no I/O.
class ChunkStore {
 public:
  virtual ~ChunkStore() = default;

  // Chunks that share a file get the same number.
  virtual int64_t FileOf(int64_t chunk) const = 0;
  virtual std::string PathOf(int64_t file) const = 0;

  // For messages, such as "chunk 17.0.0".
  virtual std::string NameOf(int64_t chunk) const = 0;

  // The part of a file that Locate needs, such as a shard's index. It may be empty.
  virtual absl::StatusOr<ByteRange> IndexOf(const FileStamp& /*file*/) const { return ByteRange(); }
  virtual absl::Status CheckIndex(Bytes /*index*/) const { return absl::OkStatus(); }

  // `index` has passed CheckIndex. The result lies inside the file.
  virtual absl::StatusOr<Placement> Locate(int64_t chunk, const FileStamp& file,
                                           Bytes index) const = 0;
};

struct Field {
  std::string name;
  ElementType type;
  Shape shape;
  std::vector<std::string> dimensions;  // a name or "" for each axis
  bool coordinate = false;
  std::optional<Packing> packing;

  // What is decoded as one. Chunks at the far edges may overhang the array.
  Shape chunk_shape;
  CodecChain codecs;
  std::vector<std::string> codec_names;  // for people
  bool c_order = true;

  // The element that a missing chunk is full of. Empty where a missing one is an error.
  std::vector<std::byte> fill;

  // The size of a file's index where several chunks share it, so that it is worth keeping.
  int64_t shared_index_bytes = 0;

  // Differs wherever the same file would decode differently.
  uint64_t identity = 0;
  // Of the relative names of a folder's files, in order; else 0.
  uint64_t names_hash = 0;

  // The store's paths start at `subfolder` of `folder`, and after Pin at `folder` itself.
  std::shared_ptr<const Folder> folder;
  std::string subfolder;
  FileStamp subfolder_stamp;  // from before the metadata was read
  std::shared_ptr<const ChunkStore> store;

  // Holds the array's own folder open, so that another array renamed into its place is never
  // read with this one's metadata. It takes a descriptor, so it is for fields in use. Blocks.
  absl::Status Pin();

  int64_t chunk_bytes() const { return Product(chunk_shape) * type.bytes; }

  // Whether a row of a chunk can be read without the rest of it.
  bool plain() const { return codecs.empty() && c_order; }
};

}  // namespace chunkfeed::server
