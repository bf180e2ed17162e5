// A batch's array in DLPack's binary layout. Distributions' headers predate its version 1.

#pragma once

#include <cstdint>

#include "chunkfeed/batch.h"
#include "client/cpp/base/raise.h"
#include "common/element_type.h"
#include "common/shape.h"

namespace chunkfeed::dlpack {

struct Device {
  int32_t type;  // 1 for the host, 2 for CUDA
  int32_t number;
};

struct Tensor {
  void* data;
  Device device;
  int32_t rank;
  uint8_t type_code;
  uint8_t bits;
  uint16_t lanes;
  const int64_t* shape;
  const int64_t* strides;  // in elements
  uint64_t byte_offset;
};

struct Legacy {
  static constexpr const char* kCapsuleName = "dltensor";

  Tensor tensor;
  void* owner;
  void (*deleter)(Legacy*);
};

struct Versioned {
  static constexpr const char* kCapsuleName = "dltensor_versioned";

  uint32_t major = 1;
  uint32_t minor = 0;
  void* owner;
  void (*deleter)(Versioned*);
  uint64_t flags;
  Tensor tensor;
};

inline Device DeviceOf(const Array& array) { return {array.on_gpu ? 2 : 1, array.gpu}; }

inline uint8_t TypeCode(Kind kind) {
  switch (kind) {
    case Kind::kUint:
      return 1;
    case Kind::kFloat:
      return 2;
    case Kind::kBfloat:
      return 4;
    case Kind::kComplex:
      return 5;
    case Kind::kBool:
      return 6;
    default:
      return 0;
  }
}

// The batch is kept until the deleter is called, which needs neither the GIL nor Python. That
// passes it on to any `returned`.
template <typename Managed>
Managed* Lend(const Batch& batch, const Array& array, void (*returned)(Batch)) {
  struct Owner {
    Batch batch;
    void (*returned)(Batch);
    Shape strides;
    Managed managed;
  };
  const ElementType type = client::ValueOrRaise(ParseTypeName(array.dtype));
  auto* owner = new Owner{batch, returned, CStrides(array.shape, 1), {}};
  owner->managed.owner = owner;
  owner->managed.deleter = [](Managed* managed) {
    const std::unique_ptr<Owner> ended(static_cast<Owner*>(managed->owner));
    if (ended->returned != nullptr) ended->returned(std::move(ended->batch));
  };
  owner->managed.tensor = {.data = array.data,
                           .device = DeviceOf(array),
                           .rank = static_cast<int32_t>(array.shape.size()),
                           .type_code = TypeCode(type.kind),
                           .bits = static_cast<uint8_t>(8 * type.bytes),
                           .lanes = 1,
                           .shape = array.shape.data(),
                           .strides = owner->strides.data()};
  return &owner->managed;
}

}  // namespace chunkfeed::dlpack
