// Parquet's hybrid of repeated and bit-packed runs, for the two uses that nearly every page has.

#pragma once

#include "common/bytes.h"

namespace chunkfeed::server {

// Whether one-bit `levels` begin with repeated runs that make `count` values present.
bool AreAllPresent(Bytes levels, int64_t count);

// Fills `output` with the entries that `indices` name, after their first byte, which gives their
// width. Entries have 4 or 8 bytes. False, with `output` undefined, for all that is wrong or rare.
bool LookUpAll(Bytes indices, Bytes dictionary, int64_t item_bytes, MutableBytes output);

}  // namespace chunkfeed::server
