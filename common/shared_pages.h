// Mappings of a memfd. Most hosts give shared memory only small pages, whose first use and
// release take about ten times as long as those of huge ones.

#pragma once

#include <cstddef>

#include "common/bytes.h"

namespace chunkfeed {

// Maps it for writing, nearly always aligned for huge pages. Null on failure. munmap frees it.
std::byte* MapShared(int memfd, size_t bytes);

// Moves the range into huge pages if the kernel can, but for ends that fill only part of one. Its
// bytes are kept. It blocks, and the pages count against the caller's control group.
void CollapseIntoHugePages(MutableBytes range);

// Maps the range's pages, which costs about half of what a fault for each does.
void PopulatePages(MutableBytes range);

}  // namespace chunkfeed
