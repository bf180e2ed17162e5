#include "client/decoders/nvcomp_library.h"

#include <dlfcn.h>

#include "client/decoders/launch_steps.h"
#include "common/mutex.h"

// A function of the library, with the type that its header gives it.
#define CF_NVCOMP(name) reinterpret_cast<decltype(&(name))>(find(#name))

namespace chunkfeed::client {
namespace {

// Any of the functions may be null. `suits` becomes false if the algorithm needs more alignment.
template <typename Options, typename Alignments, typename TemporaryBytes, typename Decode>
NvcompLibrary::Algorithm AlgorithmOf(Options options, Alignments alignments,
                                     TemporaryBytes temporary_bytes, Decode decode, bool& suits) {
  // The hardware engine takes only small chunks in special memory, and never reports damage.
  options.backend = NVCOMP_DECOMPRESS_BACKEND_CUDA;
  nvcompAlignmentRequirements_t needed = {};
  suits = suits && alignments != nullptr && alignments(options, &needed) == nvcompSuccess &&
          needed.input <= kStreamAlignment && needed.output == 1 && needed.temp <= kTableAlignment;
  using Batch = NvcompLibrary::Batch;
  return {[=](const Batch& batch, size_t* bytes, cudaStream_t stream) {
            return temporary_bytes(batch.count, batch.most_bytes, options, bytes, batch.all_bytes,
                                   stream);
          },
          [=](const Batch& batch, void* temporary, size_t bytes, cudaStream_t stream) {
            return decode(batch.stored, batch.stored_bytes, batch.room_bytes, batch.decoded_bytes,
                          batch.count, temporary, bytes, batch.decoded, options, batch.statuses,
                          stream);
          }};
}

absl::StatusOr<NvcompLibrary> LoadNvcomp() {
  const std::string soname = fmt::format("libnvcomp.so.{}", NVCOMP_VER_MAJOR);
  void* library = dlopen(soname.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    return Unusable("nvCOMP {} is not installed ({}); pip install 'chunkfeed[nvcomp]' brings it",
                    NVCOMP_VER_MAJOR, dlerror());
  }
  const char* missing = nullptr;
  const auto find = [&](const char* name) {
    void* function = dlsym(library, name);
    if (function == nullptr) missing = name;
    return function;
  };
  bool suits = true;
  NvcompLibrary nvcomp = {
      .algorithms = {AlgorithmOf(nvcompBatchedZstdDecompressDefaultOpts,
                                 CF_NVCOMP(nvcompBatchedZstdDecompressGetRequiredAlignments),
                                 CF_NVCOMP(nvcompBatchedZstdDecompressGetTempSize),
                                 CF_NVCOMP(nvcompBatchedZstdDecompressAsync), suits),
                     AlgorithmOf(nvcompBatchedLZ4DecompressDefaultOpts,
                                 CF_NVCOMP(nvcompBatchedLZ4DecompressGetRequiredAlignments),
                                 CF_NVCOMP(nvcompBatchedLZ4DecompressGetTempSize),
                                 CF_NVCOMP(nvcompBatchedLZ4DecompressAsync), suits),
                     AlgorithmOf(nvcompBatchedDeflateDecompressDefaultOpts,
                                 CF_NVCOMP(nvcompBatchedDeflateDecompressGetRequiredAlignments),
                                 CF_NVCOMP(nvcompBatchedDeflateDecompressGetTempSize),
                                 CF_NVCOMP(nvcompBatchedDeflateDecompressAsync), suits)},
      .crc32_configuration = CF_NVCOMP(nvcompBatchedCRC32GetHeuristicConf),
      .crc32 = CF_NVCOMP(nvcompBatchedCRC32Async),
      .status_text = CF_NVCOMP(nvcompGetStatusString)};
  const auto get_properties = CF_NVCOMP(nvcompGetProperties);
  if (missing != nullptr) return Unusable("{} lacks {}", soname, missing);
  if (!suits) return Unusable("{} needs its buffers aligned otherwise than expected", soname);
  CF_RETURN_IF_ERROR(nvcomp.Check(get_properties(&nvcomp.properties), "give its version"));
  return nvcomp;
}

}  // namespace

absl::StatusOr<const NvcompLibrary*> NvcompLibrary::Get() {
  // Never destroyed: a loader may outlive main. A failure is not kept, since a notebook may install
  // the library meanwhile.
  static Mutex mutex;
  static const NvcompLibrary* loaded = nullptr;
  const MutexLock lock(mutex);
  if (loaded != nullptr) return loaded;
  CF_ASSIGN_OR_RETURN(NvcompLibrary nvcomp, LoadNvcomp());
  return loaded = new NvcompLibrary(std::move(nvcomp));
}

absl::Status NvcompLibrary::Check(nvcompStatus_t status, const char* action) const {
  if (status == nvcompSuccess) return absl::OkStatus();
  return Unusable("nvCOMP cannot {}: {}", action, status_text(status));
}

}  // namespace chunkfeed::client
