#include "client/decoders/nvcomp_decoder.h"

namespace chunkfeed::client {

absl::Status CheckNvcomp(const CudaDriver& /*cuda*/) {
  return Unsupported("chunkfeed was built without nvCOMP's headers");
}

absl::StatusOr<std::shared_ptr<GpuDecoder>> NewGpuDecoder(std::shared_ptr<const Gpu> gpu) {
  return CheckNvcomp(gpu->cuda);
}

}  // namespace chunkfeed::client
