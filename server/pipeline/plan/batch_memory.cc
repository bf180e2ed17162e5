#include "server/pipeline/plan/batch_memory.h"

#include <algorithm>

#include "common/pages.h"
#include "common/shared_pages.h"

namespace chunkfeed::server {

BatchMemory::BatchMemory(MutableBytes memory, bool collapse)
    : bytes(memory), collapsed_(collapse ? memory.size() / kHugePageBytes : 0) {}

void BatchMemory::Prepare(MutableBytes range) {
  if (uses > 1 || range.empty()) return;
  const size_t begin = range.data() - bytes.data();
  const size_t end = std::min((begin + range.size() - 1) / kHugePageBytes + 1, collapsed_.size());
  // A neighbouring fragment waits for a page that it shares, since its writes would undo the work.
  for (size_t page = begin / kHugePageBytes; page < end; ++page) {
    std::call_once(collapsed_[page], CollapseIntoHugePages,
                   bytes.subspan(page * kHugePageBytes, kHugePageBytes));
  }
  PopulatePages(range);
}

}  // namespace chunkfeed::server
