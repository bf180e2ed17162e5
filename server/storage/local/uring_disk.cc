// A Disk that keeps deep queues of reads in io_uring, with a thread to drive each ring.

#include <fcntl.h>
#include <liburing.h>
#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <thread>
#include <vector>

#include "common/descriptor.h"
#include "common/mutex.h"
#include "server/storage/local/disk.h"

namespace chunkfeed::server {
namespace {

constexpr unsigned kDepth = 256;

absl::Status Refused(int error) {
  const char* remedy = "it needs Linux 5.1 or later, and a sandbox that passes it on";
  if (error == EPERM) {
    remedy =
        "in a container, allow io_uring_setup, io_uring_enter and io_uring_register in the "
        "seccomp profile; on a host, set the sysctl kernel.io_uring_disabled to 0";
  } else if (error == ENOMEM) {
    remedy = "raise the limit on locked memory (ulimit -l)";
  }
  return Unavailable("io_uring is refused ({}): {}", MessageOf(SystemError(error)), remedy);
}

class Ring {
 public:
  ~Ring() {
    if (thread_.joinable()) {
      {
        const MutexLock lock(mutex_);
        stopping_ = true;
      }
      eventfd_write(wakeup_.get(), 1);
      thread_.join();
    }
    if (has_ring_) io_uring_queue_exit(&ring_);
  }

  absl::Status Start() {
    if (!wakeup_.valid()) return SystemError(errno);
    if (const int result = io_uring_queue_init(kDepth, &ring_, 0); result < 0) {
      return Refused(-result);
    }
    has_ring_ = true;
    // A filter may allow the set-up and yet refuse submissions.
    io_uring_sqe* probe = io_uring_get_sqe(&ring_);
    io_uring_prep_nop(probe);
    io_uring_sqe_set_data(probe, nullptr);
    if (const int result = io_uring_submit(&ring_); result < 0) return Refused(-result);
    thread_ = std::thread([this] { Drive(); });
    return absl::OkStatus();
  }

  void Read(DiskRead read) { Enqueue(std::make_unique<Request>(Request{std::move(read)})); }

 private:
  struct Request : DiskRead {
    bool retried = false;
  };

  void Enqueue(std::unique_ptr<Request> request) {
    bool was_empty = false;
    {
      const MutexLock lock(mutex_);
      was_empty = waiting_.empty();
      const Priority priority = request->requester.priority;
      waiting_.Push(std::move(request), priority);
    }
    // Otherwise the thread has been woken, or the ring is full and a completion will come.
    if (was_empty) eventfd_write(wakeup_.get(), 1);
  }

  void Drive() {
    pthread_setname_np(pthread_self(), "cf-uring");
    // File systems without asynchronous reads use kernel workers, by default 4 a core.
    std::array<unsigned, 2> workers = {kDepth, 0};
    io_uring_register_iowq_max_workers(&ring_, workers.data());
    PollForWakeup();
    while (Admit()) {
      const int result = io_uring_submit_and_wait(&ring_, 1);
      CF_CHECK(result >= 0 || result == -EINTR || result == -EAGAIN || result == -EBUSY ||
               result == -ENOMEM);
      io_uring_cqe* completion = nullptr;
      while (io_uring_peek_cqe(&ring_, &completion) == 0) {
        auto* request = static_cast<Request*>(io_uring_cqe_get_data(completion));
        const int outcome = completion->res;
        io_uring_cqe_seen(&ring_, completion);
        if (request != nullptr) {
          Complete(std::unique_ptr<Request>(request), outcome);
        } else if (outcome != 0) {
          eventfd_t count = 0;
          eventfd_read(wakeup_.get(), &count);
          PollForWakeup();
        }
      }
    }
  }

  void PollForWakeup() {
    io_uring_sqe* entry = io_uring_get_sqe(&ring_);
    io_uring_prep_poll_add(entry, wakeup_.get(), POLLIN);
    io_uring_sqe_set_data(entry, nullptr);
  }

  // Moves waiting reads into the ring, leaving room for the poll. False once stopping.
  bool Admit() {
    const MutexLock lock(mutex_);
    for (; !waiting_.empty() && in_ring_ + 1 < kDepth; ++in_ring_) {
      Request* request = waiting_.Pop().release();
      io_uring_sqe* entry = io_uring_get_sqe(&ring_);
      io_uring_prep_readv(entry, request->fd, request->into.data(), request->into.size(),
                          request->offset);
      io_uring_sqe_set_data(entry, request);
    }
    return !stopping_;
  }

  void Complete(std::unique_ptr<Request> request, int outcome) {
    --in_ring_;
    if (outcome == -EAGAIN && !request->retried) {
      // Files are opened with O_NONBLOCK, which some kernels take as "never wait".
      fcntl(request->fd, F_SETFL, 0);
      request->retried = true;
      Enqueue(std::move(request));
    } else {
      request->done(outcome);
    }
  }

  const Descriptor wakeup_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  io_uring ring_ = {};
  bool has_ring_ = false;
  unsigned in_ring_ = 0;
  std::thread thread_;

  Mutex mutex_;
  WaitQueue<std::unique_ptr<Request>> waiting_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
};

class UringDisk final : public Disk {
 public:
  explicit UringDisk(std::vector<std::unique_ptr<Ring>> rings) : rings_(std::move(rings)) {}

  void Read(DiskRead read) override { rings_[turn_++ % rings_.size()]->Read(std::move(read)); }
  const char* name() const override { return "io_uring"; }
  size_t rings() const override { return rings_.size(); }

 private:
  const std::vector<std::unique_ptr<Ring>> rings_;
  std::atomic<size_t> turn_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Disk>> NewUringDisk(size_t workers) {
  constexpr size_t kMostRings = 16;
  std::vector<std::unique_ptr<Ring>> rings;
  while (rings.size() < std::clamp<size_t>(workers, 1, kMostRings)) {
    auto ring = std::make_unique<Ring>();
    const absl::Status status = ring->Start();
    if (!status.ok() && rings.empty()) return status;
    if (!status.ok()) break;  // as under a limit on locked memory
    rings.push_back(std::move(ring));
  }
  return std::make_unique<UringDisk>(std::move(rings));
}

}  // namespace chunkfeed::server
