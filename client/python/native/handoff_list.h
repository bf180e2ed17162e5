#pragma once

#include <utility>
#include <vector>

#include "common/mutex.h"

namespace chunkfeed::python {

// What threads without the GIL leave for one that has it. Thread-safe.
template <typename T>
class HandoffList {
 public:
  void Add(T item) {
    const MutexLock lock(mutex_);
    items_.push_back(std::move(item));
  }

  std::vector<T> TakeAll() {
    const MutexLock lock(mutex_);
    return std::exchange(items_, {});
  }

 private:
  Mutex mutex_;
  std::vector<T> items_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace chunkfeed::python
