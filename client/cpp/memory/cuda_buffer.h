#pragma once

#include "client/cpp/memory/batch_buffer.h"

namespace chunkfeed::client {

// Makes buffers of page-locked memory. Without `with_gpu_memory`, each batch's must be attached.
BufferMaker CudaBufferMaker(std::shared_ptr<const Gpu> gpu, bool with_gpu_memory);

}  // namespace chunkfeed::client
