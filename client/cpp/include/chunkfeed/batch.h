#pragma once

#include <complex>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>

#include "chunkfeed/error.h"

namespace chunkfeed {

// A view of a C-contiguous, writable array in native byte order. It is valid for as
// long as the Batch that it came from, or a copy of that, exists.
struct CHUNKFEED_API Array {
  std::string_view name;
  std::string_view dtype;  // NumPy's name, such as "float32"
  std::span<const int64_t> shape;
  void* data = nullptr;  // a device pointer if on_gpu
  size_t bytes = 0;
  bool on_gpu = false;
  int gpu = 0;  // its number, if on_gpu

  // The elements. Throws std::invalid_argument unless T is the array's type and the
  // array is in host memory.
  template <typename T>
  std::span<T> values() const {
    using Plain = std::remove_cv_t<T>;
    constexpr bool kComplex =
        std::is_same_v<Plain, std::complex<float>> || std::is_same_v<Plain, std::complex<double>>;
    static_assert(std::is_arithmetic_v<Plain> || kComplex);
    CheckHostValues(std::is_same_v<Plain, bool>       ? 'b'
                    : kComplex                        ? 'c'
                    : std::is_floating_point_v<Plain> ? 'f'
                    : std::is_signed_v<Plain>         ? 'i'
                                                      : 'u',
                    sizeof(T));
    return {static_cast<T*>(data), bytes / sizeof(T)};
  }

 private:
  void CheckHostValues(char kind, size_t item_bytes) const;
};

// One step's samples: an array for each field, then "_indices" and "_valid".
//
// Copies share the memory, which stays intact until the last of them is destroyed, even
// after the loader is. Any thread may use or destroy one.
class CHUNKFEED_API Batch {
 public:
  struct Contents;
  explicit Batch(std::shared_ptr<Contents> contents) : contents_(std::move(contents)) {}

  // The number of samples.
  int64_t size() const;

  // Throws std::invalid_argument, listing the names, if there is no such array.
  const Array& operator[](std::string_view name) const;
  std::span<const Array> arrays() const;

  // "_indices" and "_valid" in host memory, whatever the device: each sample's number,
  // and false where it is a repeat that fills the last step.
  std::span<const int64_t> indices() const;
  std::span<const bool> valid() const;

  // Lets a CUDA stream other than LoaderOptions::cuda_stream use the batch: the stream
  // waits for its copy, and the memory is not reused before the work queued on the stream
  // has run. The stream must outlive the batch, and the loader too if it is capturing a graph when
  // the batch is destroyed. It does nothing in host memory.
  void UseOnStream(void* cuda_stream) const;

  // The same where the streams are not known, or may end first: `cuda_stream` waits for the
  // copy, and the memory is not reused before all work queued on the device has run. That fence
  // spoils any capture of a CUDA graph on the device.
  void UseOnAnyStream(void* cuda_stream) const;

 private:
  friend Contents;

  std::shared_ptr<Contents> contents_;
};

}  // namespace chunkfeed
