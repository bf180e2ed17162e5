// A CRC-32C in the last four bytes.

#include <isa-l/crc.h>

#include <algorithm>

#include "common/size.h"
#include "server/codec/codec.h"

namespace chunkfeed::server {
namespace {

uint32_t Checksum(Bytes bytes) {
  uint32_t state = ~uint32_t{0};
  while (!bytes.empty()) {
    const int64_t count = std::min(std::ssize(bytes), kGiB);  // the library takes an int
    auto* data = reinterpret_cast<unsigned char*>(const_cast<std::byte*>(bytes.data()));
    state = crc32_iscsi(data, static_cast<int>(count), state);
    bytes = bytes.subspan(count);
  }
  return ~state;
}

class Crc32c final : public Codec {
 public:
  absl::StatusOr<Bytes> Decode(Bytes input, MutableBytes /*output*/) const override {
    if (input.size() < sizeof(uint32_t)) {
      return Damaged("{} bytes are too few for a CRC-32C (cut short?)", input.size());
    }
    const Bytes content = input.first(input.size() - sizeof(uint32_t));
    const auto stored = Load<uint32_t>(&input[content.size()]);
    if (const uint32_t actual = Checksum(content); actual != stored) {
      return Damaged("the CRC-32C checksum is {:08x}, but {:08x} is stored (damaged or cut short?)",
                     actual, stored);
    }
    return content;
  }

  bool needs_output() const override { return false; }
  int64_t EncodedBound(int64_t bytes) const override { return bytes + 4; }
};

}  // namespace

std::shared_ptr<const Codec> NewCrc32c() { return std::make_shared<Crc32c>(); }

}  // namespace chunkfeed::server
