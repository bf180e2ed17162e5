// As DecodersModule's members of these names. A build without nvCOMP's headers has only errors
// here.

#pragma once

#include "client/cpp/decode/decoders_module.h"

namespace chunkfeed::client {

absl::Status CheckNvcomp(const CudaDriver& cuda);
absl::StatusOr<std::shared_ptr<GpuDecoder>> NewGpuDecoder(std::shared_ptr<const Gpu> gpu);

}  // namespace chunkfeed::client
