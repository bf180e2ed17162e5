// The module in client/decoders, which has the codecs and their libraries. It is loaded only for
// Decode::kClient.

#pragma once

#include <memory>
#include <span>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "client/cpp/decode/chunk_encoding.h"
#include "client/cpp/memory/gpu.h"
#include "common/bytes.h"

namespace chunkfeed::client {

// Thread-safe. The destructor runs all that is queued.
class DecoderThreads {
 public:
  virtual ~DecoderThreads() = default;
  virtual void Post(absl::AnyInvocable<void()> task) = 0;
  virtual size_t count() const = 0;
};

// A stored chunk whose sizes have been checked, and which nvCOMP can decode.
class GpuChunk {
 public:
  virtual ~GpuChunk() = default;
};

// Decodes the chunks of one encoding. Any input is safe. Thread-safe.
class ChunkDecoder {
 public:
  virtual ~ChunkDecoder() = default;

  // On this thread. `to` is the place of the box's first element.
  virtual absl::Status Decode(Bytes stored, std::byte* to) const = 0;

  // Null if it is not for a GPU, or is unusual in any way. The result refers to `stored` and to
  // this decoder.
  virtual std::unique_ptr<GpuChunk> PlanForGpu(Bytes stored) const = 0;
};

// Chunks that are decoded together. Destroying it waits until the GPU has done so.
class GpuLaunch {
 public:
  virtual ~GpuLaunch() = default;

  // Queues the transfer and the kernels on the GPU's stream for copies. `to` has, for each chunk,
  // the address of its box's first element. It needs a Scope. After an error, all chunks fail.
  virtual absl::Status Enqueue(std::span<const uint64_t> to) = 0;

  // Waits, and gives the numbers of the chunks that the GPU has not decoded to their right size and
  // checksum. What it has left in their places is undefined.
  virtual absl::StatusOr<std::vector<size_t>> Failures() = 0;
};

// Thread-safe. Its launches keep it.
class GpuDecoder {
 public:
  virtual ~GpuDecoder() = default;

  // Copies the stored bytes to page-locked memory. The chunks must outlive the result's Enqueue.
  virtual absl::StatusOr<std::unique_ptr<GpuLaunch>> Stage(std::vector<const GpuChunk*> chunks) = 0;
};

// Thread-safe.
class DecodersModule {
 public:
  // One for each core, up to `most`.
  virtual std::unique_ptr<DecoderThreads> NewThreads(size_t most) const = 0;

  virtual absl::StatusOr<std::unique_ptr<ChunkDecoder>> NewDecoder(
      const ChunkEncoding& encoding) const = 0;

  // Whether the usual chunk with these codecs is for a GPU.
  virtual bool SuitsGpu(std::span<const CodecName> codecs) const = 0;

  // Loads nvCOMP. The error says why it cannot be used with that driver.
  virtual absl::Status CheckNvcomp(const CudaDriver& cuda) const = 0;

  // After CheckNvcomp.
  virtual absl::StatusOr<std::shared_ptr<GpuDecoder>> NewGpuDecoder(
      std::shared_ptr<const Gpu> gpu) const = 0;

 protected:
  ~DecodersModule() = default;
};

inline constexpr const char* kDecodersEntryPoint = "ChunkfeedDecoders";
using DecodersEntryPoint = const DecodersModule* (*)();

}  // namespace chunkfeed::client
