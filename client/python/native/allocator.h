#pragma once

#include "client/python/native/glue.h"
// Python.h has to come first.
#include "chunkfeed/batch.h"
#include "client/cpp/memory/framework_memory.h"

namespace chunkfeed::python {

// From a function that is given the GPU's number and each array's type and shape, and returns an
// object with the arrays' `addresses` and a `stream_handle`. The function must outlive the result,
// which is to be called inside WithoutGil.
client::GpuAllocator AllocatorOf(PyObject* function);

// What such a function has returned for that batch, or None.
Ref AllocatedFor(const Batch& batch);

// Lets go of the objects whose memory no loader needs any more. The threads that find so may not
// wait for the GIL, since one that holds it may be waiting for them.
void DropEndedAllocations();

}  // namespace chunkfeed::python
