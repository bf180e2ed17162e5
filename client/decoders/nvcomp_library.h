// The calls of nvCOMP's batched C API, looked up at run time.

#pragma once

#include <nvcomp.h>

#include <array>
#include <functional>

#include "common/status.h"

namespace chunkfeed::client {

struct NvcompLibrary {
  // The arrays lie in GPU memory, with an entry for each of `count` streams.
  struct Batch {
    size_t count = 0;
    size_t most_bytes = 0;  // that one decodes to
    size_t all_bytes = 0;
    const void* const* stored = nullptr;
    const size_t* stored_bytes = nullptr;
    void* const* decoded = nullptr;
    const size_t* room_bytes = nullptr;
    size_t* decoded_bytes = nullptr;
    nvcompStatus_t* statuses = nullptr;
  };

  struct Algorithm {
    // It needs only the batch's three numbers.
    std::function<nvcompStatus_t(const Batch&, size_t* bytes, cudaStream_t)> temporary_bytes;
    std::function<nvcompStatus_t(const Batch&, void* temporary, size_t bytes, cudaStream_t)> decode;
  };

  // Loads it, unless that has been done. The error says why it cannot be used.
  static absl::StatusOr<const NvcompLibrary*> Get();

  // `action` completes "nvCOMP cannot ...".
  absl::Status Check(nvcompStatus_t status, const char* action) const;

  nvcompProperties_t properties;
  std::array<Algorithm, 3> algorithms;  // by GpuPlan::Algorithm
  decltype(&nvcompBatchedCRC32GetHeuristicConf) crc32_configuration;
  decltype(&nvcompBatchedCRC32Async) crc32;
  decltype(&nvcompGetStatusString) status_text;
};

}  // namespace chunkfeed::client
