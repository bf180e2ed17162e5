// A stand-in for libnvcomp.so.6, defined against its own headers, that decodes on the simulated GPU
// with the usual libraries. What those headers call undefined behaviour is a fault, except for
// damage that no size gives away. Like nvCOMP, it verifies no checksum.

#include <libdeflate.h>
#include <lz4.h>
#include <nvcomp.h>
#include <zstd.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <optional>
#include <string_view>

#include "tests/support/gpu/device_model.h"

namespace chunkfeed::test::cuda {
namespace {

size_t fail_every = 0;
size_t streams_decoded = 0;

nvcompStatus_t Misuse(const char* fault) {
  faults.emplace_back(fault);
  return nvcompErrorInvalidValue;
}

template <typename T>
char* BytesAt(T* address, size_t bytes, bool writes) {
  return Access(reinterpret_cast<uint64_t>(address), bytes, writes);
}

// Of an array in GPU memory.
template <typename T>
T& Entry(T* array, size_t i) {
  if (reinterpret_cast<uintptr_t>(array) % alignof(T) != 0) Misuse("an array is misaligned");
  // NOLINTNEXTLINE(bugprone-sizeof-expression): some entries are pointers
  return *reinterpret_cast<T*>(BytesAt(array + i, sizeof(T), !std::is_const_v<T>));
}

template <typename Operation>
nvcompStatus_t Queue(cudaStream_t handle, Operation operation) {
  const std::lock_guard lock(mutex);
  Stream& stream = StreamOf(handle);
  if (Contexts().empty() || Contexts().back() != stream.gpu)
    return Misuse("nvCOMP is called on another GPU than its stream's");
  Enqueue(stream, std::move(operation));
  return nvcompSuccess;
}

// The alignments are those that nvCOMP 6.0.0 reports.
struct Algorithm {
  nvcompAlignmentRequirements_t alignments;
  size_t temporary_share;  // of the decoded bytes
  // The decoded size, or nothing after an error.
  std::optional<size_t> (*decode)(std::string_view stored, char* to, size_t room);
};

constexpr Algorithm kZstd = {
    {1, 1, 8}, 3, [](std::string_view stored, char* to, size_t room) -> std::optional<size_t> {
      if (ZSTD_findFrameCompressedSize(stored.data(), stored.size()) != stored.size())
        Misuse("nvCOMP is given what is not one zstd frame");
      else if ((stored[4] & 4) != 0)
        Misuse("a zstd frame's checksum would go unverified");
      const size_t bytes = ZSTD_decompress(to, room, stored.data(), stored.size());
      return ZSTD_isError(bytes) != 0 ? std::nullopt : std::optional(bytes);
    }};

constexpr Algorithm kLz4 = {
    {1, 1, 1}, 0, [](std::string_view stored, char* to, size_t room) -> std::optional<size_t> {
      const int bytes = LZ4_decompress_safe(stored.data(), to, static_cast<int>(stored.size()),
                                            static_cast<int>(room));
      return bytes < 0 ? std::nullopt : std::optional<size_t>(bytes);
    }};

// It reports no damage at all.
constexpr Algorithm kDeflate = {
    {4, 1, 1}, 0, [](std::string_view stored, char* to, size_t room) -> std::optional<size_t> {
      const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> context(
          libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
      libdeflate_deflate_decompress(context.get(), stored.data(), stored.size(), to, room, nullptr);
      return room;
    }};

template <typename Options>
nvcompStatus_t Decode(const Algorithm& algorithm, const void* const* stored,
                      const size_t* stored_bytes, const size_t* room_bytes, size_t* decoded_bytes,
                      size_t count, void* temporary, size_t temporary_bytes, void* const* decoded,
                      Options options, nvcompStatus_t* statuses, cudaStream_t stream) {
  return Queue(stream, [=] {
    if (options.backend != NVCOMP_DECOMPRESS_BACKEND_CUDA)
      Misuse("the hardware engine might be chosen, which reports no damage");
    if (reinterpret_cast<uintptr_t>(temporary) % algorithm.alignments.temp != 0)
      Misuse("the temporary memory is misaligned");
    size_t needed = 0;
    for (size_t i = 0; i < count; ++i) {
      if (reinterpret_cast<uintptr_t>(Entry(stored, i)) % algorithm.alignments.input != 0)
        Misuse("a stream is misaligned");
      const size_t bytes = Entry(stored_bytes, i);
      const size_t room = Entry(room_bytes, i);
      char* to = BytesAt(Entry(decoded, i), room, /*writes=*/true);
      std::optional<size_t> result =
          algorithm.decode({BytesAt(Entry(stored, i), bytes, /*writes=*/false), bytes}, to, room);
      if (fail_every > 0 && ++streams_decoded % fail_every == 0) result.reset();
      if (!result) std::memset(to, '#', room);
      Entry(decoded_bytes, i) = result.value_or(room);
      Entry(statuses, i) = result ? nvcompSuccess : nvcompErrorCannotDecompress;
      needed += algorithm.temporary_share * room;
    }
    if (temporary_bytes < needed) Misuse("the temporary memory is too small");
    if (needed > 0) std::memset(BytesAt(temporary, needed, /*writes=*/true), '~', needed);
  });
}

}  // namespace

// From now on, one in so many streams fails although it is sound. 0 for none.
extern "C" void SimulatedDecodeFailures(size_t every) {
  const std::lock_guard lock(mutex);
  fail_every = every;
}

}  // namespace chunkfeed::test::cuda

using namespace chunkfeed::test::cuda;  // NOLINT(google-build-using-namespace)

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
#define CF_DEFINE_ALGORITHM(Name, algorithm)                                                    \
  nvcompStatus_t nvcompBatched##Name##DecompressGetRequiredAlignments(                          \
      nvcompBatched##Name##DecompressOpts_t, nvcompAlignmentRequirements_t* alignments) {       \
    *alignments = (algorithm).alignments;                                                       \
    return nvcompSuccess;                                                                       \
  }                                                                                             \
  nvcompStatus_t nvcompBatched##Name##DecompressGetTempSize(                                    \
      size_t, size_t, nvcompBatched##Name##DecompressOpts_t, size_t* bytes, size_t all_bytes,   \
      cudaStream_t) {                                                                           \
    *bytes = (algorithm).temporary_share * all_bytes;                                           \
    return nvcompSuccess;                                                                       \
  }                                                                                             \
  nvcompStatus_t nvcompBatched##Name##DecompressAsync(                                          \
      const void* const* stored, const size_t* stored_bytes, const size_t* room_bytes,          \
      size_t* decoded_bytes, size_t count, void* const temporary, size_t temporary_bytes,       \
      void* const* decoded, nvcompBatched##Name##DecompressOpts_t options,                      \
      nvcompStatus_t* statuses, cudaStream_t stream) {                                          \
    return Decode(algorithm, stored, stored_bytes, room_bytes, decoded_bytes, count, temporary, \
                  temporary_bytes, decoded, options, statuses, stream);                         \
  }

CF_DEFINE_ALGORITHM(Zstd, kZstd)
CF_DEFINE_ALGORITHM(LZ4, kLz4)
CF_DEFINE_ALGORITHM(Deflate, kDeflate)

nvcompStatus_t nvcompGetProperties(nvcompProperties_t* properties) {
  *properties = {NVCOMP_VER, 13000};
  return nvcompSuccess;
}

const char* nvcompGetStatusString(nvcompStatus_t /*status*/) { return "the stand-in has refused"; }

nvcompStatus_t nvcompBatchedCRC32GetHeuristicConf(const size_t* bytes, size_t /*count*/,
                                                  nvcompCRC32KernelConf_t* configuration,
                                                  size_t most_bytes, cudaStream_t /*stream*/) {
  const std::lock_guard lock(mutex);
  *configuration = {nvcompCRC32BlockKernel, 32, 1};
  return bytes == nullptr && most_bytes > 0 ? nvcompSuccess
                                            : Misuse("nvCOMP would wait for the GPU");
}

nvcompStatus_t nvcompBatchedCRC32Async(const void* const* chunks, const size_t* bytes, size_t count,
                                       uint32_t* sums, nvcompBatchedCRC32Opts_t options,
                                       nvcompCRC32SegmentKind_t segment, nvcompStatus_t* statuses,
                                       cudaStream_t stream) {
  return Queue(stream, [=] {
    if (options.spec.poly != nvcompCRC32.poly || options.kernel_conf.bytes_per_read == 0 ||
        segment != nvcompCRC32OnlySegment)
      Misuse("the options are not those of gzip's CRC-32");
    for (size_t i = 0; i < count; ++i) {
      const size_t size = Entry(bytes, i);
      Entry(sums, i) = libdeflate_crc32(0, BytesAt(Entry(chunks, i), size, /*writes=*/false), size);
      Entry(statuses, i) = nvcompSuccess;
    }
  });
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
