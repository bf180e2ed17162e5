#pragma once

#include <memory>

#include "server/remote/transfer/body_reader.h"
#include "server/remote/transfer/bucket.h"
#include "server/remote/transfer/caller.h"

namespace chunkfeed::server {

struct Get {
  Place place;
  std::shared_ptr<Caller> caller;
  ByteRange range;  // as in BodyReader
  Priority priority = Priority::kDemand;
  // It may come compressed, and goes ahead of all chunks, since more requests depend on it.
  bool is_metadata = false;
  Query query;
};

// Waits for room in the bucket's window, and then signs, follows redirects, retries, resumes and
// hedges until the receiver has it all. It never blocks. Errors are as ErrorOf gives them.
void StartTransfer(Get get, std::shared_ptr<Receiver> receiver);

}  // namespace chunkfeed::server
