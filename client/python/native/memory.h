// The Python object that keeps an array's bytes alive. It lends host memory through the
// buffer protocol, and a batch's memory, wherever that is, through DLPack.

#pragma once

#include "client/python/native/glue.h"
// Python.h has to come first.
#include "chunkfeed/batch.h"

namespace chunkfeed::python {

// Call once, before the others.
Ref MakeMemoryType();

Ref MemoryOf(const Batch& batch, const Array& array);
Ref MemoryOf(std::shared_ptr<std::byte> data, size_t bytes);

// (memory, stream, whether only that stream will use it). The stream is a CUDA handle.
Ref Fence(PyObject* arguments);

// (memory, whether versioned, whether to keep the batch for TakeReturned) to a DLPack capsule.
Ref Capsule(PyObject* arguments);

// To a memory of the batch of each such capsule whose consumer has let go since the last call.
Ref TakeReturned(PyObject* arguments);

// (memory) to DLPack's type and number of the device.
Ref DeviceOf(PyObject* arguments);

}  // namespace chunkfeed::python
