#pragma once

#include <memory>
#include <string>
#include <vector>

#include "server/format/field.h"

namespace chunkfeed::server {

// The chunks of several fields, one field after another. Their paths start at one folder.
class JoinedStore final : public ChunkStore {
 public:
  // `name` is the file's or store's, for messages.
  void Append(std::shared_ptr<const std::string> name, const Field& field);

  int64_t FileOf(int64_t chunk) const override;
  std::string PathOf(int64_t file) const override;
  std::string NameOf(int64_t chunk) const override;
  absl::StatusOr<ByteRange> IndexOf(int64_t file, FileView& view) const override;
  absl::Status CheckIndex(int64_t file, Bytes index) const override;
  absl::StatusOr<Placement> Locate(int64_t chunk, FileView& view,
                                   const Lookup& lookup) const override;
  absl::StatusOr<Bytes> FillOf(int64_t chunk, Bytes usual, bool no_file) const override;
  absl::Status Audit(int64_t file, FileView& view) const override;

 private:
  // Its chunks and its files are both numbered from `first`.
  struct Part {
    int64_t first;
    std::shared_ptr<const std::string> name;
    std::shared_ptr<const ChunkStore> store;
    std::shared_ptr<const CodecChain> codecs;
    Shape chunk_shape;
    std::vector<std::byte> fill;
    std::string subfolder;
    FileStamp subfolder_stamp;
  };

  const Part& PartOf(int64_t number) const;
  absl::Status CheckInPlace(const Part& part) const;

  std::shared_ptr<const Folder> folder_;
  std::vector<Part> parts_;
  int64_t chunks_ = 0;
};

}  // namespace chunkfeed::server
