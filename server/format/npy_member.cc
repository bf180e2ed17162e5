#include "server/format/npy_member.h"

#include "common/hash.h"

namespace chunkfeed::server {
namespace {

class Picker final : public Codec {
 public:
  Picker(int64_t record_bytes, ByteRange member) : record_bytes_(record_bytes), member_(member) {}

  absl::StatusOr<Bytes> Decode(Bytes input, MutableBytes output) const override {
    const int64_t records = std::ssize(input) / record_bytes_;
    CF_CHECK(records * member_.bytes == std::ssize(output));
    for (int64_t i = 0; i < records; ++i) {
      std::memcpy(&output[i * member_.bytes], &input[i * record_bytes_ + member_.offset],
                  member_.bytes);
    }
    return output;
  }

  int64_t EncodedBound(int64_t bytes) const override {
    return member_.bytes == 0 ? 0 : bytes / member_.bytes * record_bytes_;
  }

 private:
  const int64_t record_bytes_;
  const ByteRange member_;
};

class MemberStore final : public ChunkStore {
 public:
  MemberStore(const Field& records, const StoredType& stored, Shape shape)
      : records_(records.store),
        record_bytes_(records.type.bytes),
        stored_(stored),
        shape_(std::move(shape)) {}

  int64_t FileOf(int64_t chunk) const override { return records_->FileOf(chunk); }
  std::string PathOf(int64_t file) const override { return records_->PathOf(file); }
  std::string NameOf(int64_t chunk) const override { return records_->NameOf(chunk); }

  absl::StatusOr<Placement> Locate(int64_t chunk, const FileStamp& file,
                                   Bytes index) const override {
    CF_ASSIGN_OR_RETURN(Placement placement, records_->Locate(chunk, file, index));
    const int64_t bytes = Product(shape_) * stored_.type.bytes;
    const Shape inner = CStrides(shape_, stored_.type.bytes);
    placement.decoded_bytes = placement.decoded_bytes / record_bytes_ * bytes;
    for (int64_t& stride : placement.strides) stride = stride / record_bytes_ * bytes;
    placement.strides.insert(placement.strides.end(), inner.begin(), inner.end());
    placement.shape.insert(placement.shape.end(), shape_.begin(), shape_.end());
    placement.big_endian = stored_.big_endian;
    return placement;
  }

 private:
  const std::shared_ptr<const ChunkStore> records_;
  const int64_t record_bytes_;
  const StoredType stored_;
  const Shape shape_;
};

}  // namespace

absl::StatusOr<Field> MemberField(const Field& records, const NpyMember& member) {
  CF_ASSIGN_OR_RETURN(const StoredType stored, member.stored);
  Field field = records;
  field.type = stored.type;
  for (const int64_t extent : member.shape) {
    field.shape.push_back(extent);
    field.chunk_shape.push_back(std::max<int64_t>(extent, 1));
  }
  if (field.shape.size() > kMaxRank || !CheckedBytes(field.shape, field.type.bytes)) {
    return Unsupported("its shape is too large, or has over {} dimensions", kMaxRank);
  }
  field.dimensions.resize(field.shape.size());
  field.identity = Extend(records.identity, member.offset + 1);
  field.store = std::make_shared<MemberStore>(records, stored, member.shape);
  const ByteRange range = {member.offset, Product(member.shape) * stored.type.bytes};
  CF_RETURN_IF_ERROR(field.codecs.Append(std::make_shared<Picker>(records.type.bytes, range)));
  return field;
}

}  // namespace chunkfeed::server
