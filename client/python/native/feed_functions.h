#pragma once

#include "client/python/native/glue.h"

namespace chunkfeed::python {

// The functions that make and use a client::Feed. chunkfeed/_native.pyi lists them.
PyMethodDef* FeedFunctions();

}  // namespace chunkfeed::python
