#include "client/cpp/memory/batch_buffer.h"

#include "absl/container/inlined_vector.h"
#include "client/cpp/base/forks.h"
#include "common/pages.h"
#include "common/size.h"

namespace chunkfeed::client {
namespace {

class HostBuffer final : public BatchBuffer {
 public:
  HostBuffer(int64_t bytes, std::unique_ptr<SharedRegion> region)
      : bytes_(bytes), data_(region != nullptr ? region->data() : AllocatePages(bytes)) {
    region_ = std::move(region);
  }
  ~HostBuffer() override {
    if (data_ != nullptr && region_ == nullptr) FreePages(data_, bytes_);
  }

  std::byte* host() const override { return data_; }

 private:
  const size_t bytes_;
  std::byte* const data_;
};

bool MayReuse(const BatchBuffer& buffer) {
  return buffer.region() == 0 ||
         (!buffer.daemon_may_write &&
          buffer.forks_when_handed_over.value_or(ForkCount()) == ForkCount());
}

}  // namespace

absl::StatusOr<std::unique_ptr<BatchBuffer>> NewHostBuffer(int64_t bytes,
                                                           std::unique_ptr<SharedRegion> region) {
  auto buffer = std::make_unique<HostBuffer>(bytes, std::move(region));
  if (buffer->host() == nullptr) return TooLarge("no memory for a batch of {}", FormatSize(bytes));
  return buffer;
}

absl::StatusOr<std::unique_ptr<BatchBuffer>> BatchBufferPool::Make(int64_t bytes) const {
  CF_ASSIGN_OR_RETURN(std::unique_ptr<BatchBuffer> buffer,
                      maker_(bytes, link_ == nullptr ? nullptr : link_->NewRegion(bytes)));
  buffer->capacity = bytes;
  return buffer;
}

absl::Status BatchBufferPool::Reserve(size_t count) {
  const MutexLock lock(mutex_);
  while (spare_.size() < count) {
    CF_ASSIGN_OR_RETURN(std::unique_ptr<BatchBuffer> buffer, Make(buffer_bytes_));
    spare_.push_back(std::move(buffer));
  }
  return absl::OkStatus();
}

// What is freed after a pass that was kept whole says nothing about the next.
void BatchBufferPool::StartPass() {
  const MutexLock lock(mutex_);
  freed_in_pass_ = 0;
}

absl::StatusOr<std::shared_ptr<BatchBuffer>> BatchBufferPool::Take(int64_t least_bytes) {
  std::unique_ptr<BatchBuffer> buffer;
  std::vector<std::unique_ptr<BatchBuffer>> outgrown;
  int64_t bytes = 0;
  {
    const MutexLock lock(mutex_);
    if (least_bytes > buffer_bytes_) {
      buffer_bytes_ = least_bytes + least_bytes / 4;
      outgrown.swap(spare_);
    }
    bytes = buffer_bytes_;
    if (!spare_.empty()) {
      // In host memory the newest is likeliest to be in the CPU's cache. On a GPU
      // the oldest is likeliest to be out of use.
      const auto chosen = spare_[0]->gpu() ? spare_.begin() : spare_.end() - 1;
      buffer = std::move(*chosen);
      spare_.erase(chosen);
    } else if (freed_in_pass_ > 0) {
      --freed_in_pass_;
      ++most_spare_;
    }
  }
  if (buffer == nullptr) {
    CF_ASSIGN_OR_RETURN(buffer, Make(bytes));
  }
  CF_RETURN_IF_ERROR(buffer->Prepare());
  return std::shared_ptr<BatchBuffer>(
      buffer.release(), [home = weak_from_this(), depth = ForkDepth()](BatchBuffer* released) {
        if (ForkDepth() != depth) return;  // the buffer is the parent process's
        std::unique_ptr<BatchBuffer> owned(released);
        if (const std::shared_ptr<BatchBufferPool> pool = home.lock())
          pool->TakeBack(std::move(owned));
      });
}

// Only the thread that met a capture tries again, since it cannot begin the next one meanwhile.
void BatchBufferPool::TakeBack(std::unique_ptr<BatchBuffer> buffer) {
  const std::thread::id thread = std::this_thread::get_id();
  absl::InlinedVector<std::unique_ptr<BatchBuffer>, 1> buffers;  // freed outside the lock
  {
    const MutexLock lock(mutex_);
    while (auto earlier = unreleased_.extract(thread))
      buffers.push_back(std::move(earlier.mapped()));
  }
  buffers.push_back(std::move(buffer));
  for (std::unique_ptr<BatchBuffer>& each : buffers) {
    const bool released = each->Release();
    const MutexLock lock(mutex_);
    if (!released) {
      unreleased_.emplace(thread, std::move(each));
    } else if (spare_.size() >= most_spare_) {
      ++freed_in_pass_;
    } else if (MayReuse(*each) && each->capacity == buffer_bytes_) {
      each->forks_when_handed_over.reset();
      spare_.push_back(std::move(each));
    }
  }
}

}  // namespace chunkfeed::client
