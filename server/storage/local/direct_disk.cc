#include "server/storage/local/direct_disk.h"

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "common/copy.h"
#include "common/pages.h"
#include "common/shape.h"

namespace chunkfeed::server {
namespace {

// No device's sectors are larger.
constexpr int64_t kAlignment = 4 * kKiB;

int64_t BufferBytes(int64_t bytes) { return bytes + 2 * kAlignment; }

}  // namespace

DirectDisk::DirectDisk(Disk& inner)
    : inner_(inner), size_classes_{SizeClass{64 * kKiB, 128}, SizeClass{kMostBytes, 48}} {
  for (SizeClass& size_class : size_classes_) {
    size_class.count *= CeilDiv(static_cast<int64_t>(inner.rings()), 4);
    size_class.memory = AllocatePages(BufferBytes(size_class.bytes) * size_class.count);
    CF_CHECK(size_class.memory != nullptr);
    for (int64_t i = 0; i < size_class.count; ++i)
      size_class.spare.push_back(size_class.memory + i * BufferBytes(size_class.bytes));
  }
}

DirectDisk::~DirectDisk() {
  for (const SizeClass& size_class : size_classes_)
    FreePages(size_class.memory, BufferBytes(size_class.bytes) * size_class.count);
}

void DirectDisk::Read(DiskRead read) {
  const Priority priority = read.requester.priority;
  auto job = std::make_unique<Job>(Job{std::move(read)});
  for (const iovec& part : job->into)
    job->bytes = std::min(job->bytes + static_cast<int64_t>(part.iov_len), kMostBytes);
  SizeClass& size_class = size_classes_[job->bytes > size_classes_[0].bytes ? 1 : 0];
  std::byte* buffer = nullptr;
  {
    const MutexLock lock(mutex_);
    if (size_class.spare.empty()) return size_class.waiting.Push(std::move(job), priority);
    buffer = size_class.spare.back();
    size_class.spare.pop_back();
  }
  Start(size_class, std::move(job), buffer);
}

void DirectDisk::Start(SizeClass& size_class, std::unique_ptr<Job> job, std::byte* buffer) {
  const int64_t before = job->offset % kAlignment;
  job->aligned = {buffer,
                  static_cast<size_t>(CeilDiv(before + job->bytes, kAlignment) * kAlignment)};
  const Job& read = *job;
  inner_.Read({read.fd,
               read.offset - before,
               {&read.aligned, 1},
               read.requester,
               [this, &size_class, job = std::move(job), buffer, before](int64_t result) {
                 // A read that stopped short of the first wanted byte is left for the page cache to
                 // explain.
                 if (result > 0)
                   result = result > before ? std::min(result - before, job->bytes) : -EINVAL;
                 if (result > 0) ScatterNonTemporal(Bytes(buffer + before, result), job->into);
                 std::unique_ptr<Job> next;
                 {
                   const MutexLock lock(mutex_);
                   if (size_class.waiting.empty()) {
                     size_class.spare.push_back(buffer);
                   } else {
                     next = size_class.waiting.Pop();
                   }
                 }
                 if (next != nullptr) Start(size_class, std::move(next), buffer);
                 job->done(result);
               }});
}

}  // namespace chunkfeed::server
