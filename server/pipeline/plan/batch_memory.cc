#include "server/pipeline/plan/batch_memory.h"

#include "common/pages.h"
#include "common/shared_pages.h"

namespace chunkfeed::server {

BatchMemory::BatchMemory(MutableBytes memory, bool collapse)
    : bytes(memory), collapsed_(collapse ? memory.size() / kHugePageBytes : 0) {}

void BatchMemory::Prepare(MutableBytes range) {
  if (uses > 1 || range.empty()) return;
  // A neighbouring fragment waits for a page that it shares, since its writes would undo the work.
  const size_t begin = range.data() - bytes.data();
  for (const size_t edge : {begin, begin + range.size()}) {
    const size_t page = edge / kHugePageBytes;
    if (edge % kHugePageBytes == 0 || page >= collapsed_.size()) continue;
    std::call_once(collapsed_[page], CollapseIntoHugePages,
                   bytes.subspan(page * kHugePageBytes, kHugePageBytes));
  }
  // The rest go together, since each call makes the kernel visit the other cores.
  if (!collapsed_.empty()) CollapseIntoHugePages(range);
  PopulatePages(range);
}

}  // namespace chunkfeed::server
