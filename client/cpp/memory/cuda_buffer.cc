// Three fences keep a buffer's bytes right:
//   1. The host waits for the last batch's copies before it writes the next.
//   2. A consumer's stream waits for the copies before it reads the GPU memory.
//   3. The copies wait for that memory's last consumers before they overwrite it.
// Only UseOnAnyStream touches a stream that the user has not named, or one that is capturing a
// graph.

#include "client/cpp/memory/cuda_buffer.h"

#include <algorithm>
#include <deque>

#include "common/shared_pages.h"
#include "common/size.h"

namespace chunkfeed::client {
namespace {

// Large enough to run at the link's speed, and small enough to overlap with receiving.
constexpr int64_t kCopyBytes = kMiB;

// A stream. The handle cudaStreamPerThread means another one on each thread.
struct Consumer {
  static Consumer Here(void* stream) {
    const bool per_thread = reinterpret_cast<uintptr_t>(stream) == CudaDriver::kStreamPerThread;
    return {stream, per_thread ? std::this_thread::get_id() : std::thread::id()};
  }

  // The legacy default stream waits for every thread's own.
  void* StreamFromHere() const { return *this == Here(stream) ? stream : nullptr; }

  bool operator==(const Consumer&) const = default;

  void* stream;
  std::thread::id thread;
};

class CudaBuffer final : public BatchBuffer {
 public:
  explicit CudaBuffer(std::shared_ptr<const Gpu> gpu)
      : gpu_(std::move(gpu)), cuda_(gpu_->cuda), copied_(gpu_), all_consumed_(gpu_) {}

  ~CudaBuffer() override {
    // Nothing can wait for a stream that is capturing, so the memory is never freed.
    if (!Release()) {
      std::ignore = region_.release();
      return;
    }
    const Gpu::Scope scope(*gpu_);
    Prepare().IgnoreError();
    all_consumed_.WaitOnHost().IgnoreError();
    for (const GpuEvent& event : consumed_) event.WaitOnHost().IgnoreError();
    if (host_ != nullptr)
      region_ != nullptr ? cuda_.host_unregister(host_) : cuda_.host_free(host_);
    if (own_memory_ != 0) cuda_.device_free(own_memory_);
  }

  absl::Status Allocate(int64_t bytes, std::unique_ptr<SharedRegion> region, bool with_gpu_memory) {
    const Gpu::Scope scope(*gpu_);
    // Pages that are locked can no longer be collapsed.
    if (region != nullptr) CollapseIntoHugePages(MutableBytes(region->data(), bytes));
    if (region != nullptr && cuda_.host_register(region->data(), bytes, 0) == 0) {
      region_ = std::move(region);
      host_ = region_->data();
    } else {
      CF_RETURN_IF_ERROR(
          cuda_.Check(cuda_.host_allocate(&host_, bytes, 0), "allocate page-locked memory"));
    }
    return cuda_.Check(with_gpu_memory ? cuda_.device_allocate(&own_memory_, bytes) : 0,
                       "allocate GPU memory");
  }

  std::byte* host() const override { return static_cast<std::byte*>(host_); }
  std::optional<int> gpu() const override { return gpu_->device; }
  void* OnGpu(size_t array) const override {
    return reinterpret_cast<void*>(arrays_[array]);  // NOLINT(performance-no-int-to-ptr)
  }
  void* owner() const override { return attached_ ? attached_->allocation.owner.get() : nullptr; }

  absl::Status Prepare() override {
    const Gpu::Scope scope(*gpu_);
    if (unfenced_) CF_RETURN_IF_ERROR(cuda_.Check(cuda_.context_synchronize(), "wait for the GPU"));
    unfenced_ = false;
    return copied_.WaitOnHost();
  }

  void Begin(const std::shared_ptr<const Layout>& layout) override {
    layout_ = layout;
    for (size_t i = 0; own_memory_ != 0 && i < layout->arrays.size(); ++i)
      arrays_.push_back(own_memory_ + layout->arrays[i].offset);
  }

  absl::Status Attach(std::unique_ptr<FrameworkMemory> memory) override {
    const MutexLock lock(mutex_);
    attached_ = std::move(memory);
    arrays_ = attached_->allocation.arrays;
    return RunWaiting();
  }

  absl::Status Written(const ArrayRange& range) override {
    const MutexLock lock(mutex_);
    if (range.count > 1) {
      AddCopy(range);
      return RunWaiting();
    }
    int64_t end = range.offset + range.bytes;
    if (const auto next = landed_.extract({range.array, end})) end = next.mapped();
    auto run = landed_.emplace(std::pair(range.array, range.offset), end).first;
    if (run != landed_.begin()) {
      if (const auto before = std::prev(run);
          before->first.first == range.array && before->second == range.offset) {
        before->second = end;
        landed_.erase(std::exchange(run, before));
      }
    }
    const int64_t begin = run->first.second;
    if (end - begin < kCopyBytes) return absl::OkStatus();
    landed_.erase(run);
    AddCopy({range.array, begin, end - begin});
    return RunWaiting();
  }

  absl::Status Enqueue(const GpuWork& work) override {
    const MutexLock lock(mutex_);
    waiting_.push_back(work);
    return RunWaiting();
  }

  absl::Status Seal() override {
    const MutexLock lock(mutex_);
    for (const auto& [start, end] : std::exchange(landed_, {}))
      AddCopy({start.first, start.second, end - start.second});
    return RunWaiting();
  }

  absl::Status UseOn(void* stream) override {
    const Consumer consumer = Consumer::Here(stream);
    if (std::ranges::count(consumers_, consumer) > 0) return absl::OkStatus();
    CF_RETURN_IF_ERROR(AwaitCopies(stream));
    consumers_.push_back(consumer);
    return absl::OkStatus();
  }

  absl::Status UseOnAnyStream(void* stream) override {
    used_anywhere_ = true;
    return AwaitCopies(stream);
  }

  bool Release() override {
    const Gpu::Scope scope(*gpu_);
    // A framework hands its memory on in the order of the consumer's stream.
    if (attached_ != nullptr && std::exchange(consumers_, {}).empty()) Prepare().IgnoreError();
    if (std::ranges::any_of(consumers_, [this](const Consumer& consumer) {
          return gpu_->IsCapturing(consumer.StreamFromHere());
        }))
      return false;
    if (std::exchange(used_anywhere_, false) && !all_consumed_.RecordContext().ok())
      unfenced_ = true;
    for (size_t i = 0; i < consumers_.size(); ++i) {
      if (i == consumed_.size()) consumed_.emplace_back(gpu_);
      if (!consumed_[i].Record(consumers_[i].StreamFromHere()).ok()) unfenced_ = true;
    }
    consumers_.clear();
    attached_.reset();
    arrays_.clear();
    const MutexLock lock(mutex_);
    landed_.clear();
    waiting_.clear();
    copies_fenced_ = false;
    return true;
  }

 private:
  // A stream that is capturing may not wait for work outside its graph.
  absl::Status AwaitCopies(void* stream) const {
    const Gpu::Scope scope(*gpu_);
    return gpu_->IsCapturing(stream) ? copied_.WaitOnHost() : copied_.MakeWait(stream);
  }

  void AddCopy(const ArrayRange& range) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    waiting_.emplace_back([this, range](std::span<const uint64_t> arrays) {
      return cuda_.Check(Copy(range, arrays[range.array]), "copy to the GPU");
    });
  }

  int Copy(const ArrayRange& range, uint64_t array) const {
    const std::byte* from = host() + layout_->arrays[range.array].offset + range.offset;
    const uint64_t to = array + range.offset;
    // CUDA takes pitches of up to 31 bits.
    if (const auto pitch = static_cast<size_t>(range.pitch);
        range.count > 1 && pitch <= INT32_MAX) {
      using Copy2d = CudaDriver::Copy2d;
      const Copy2d copy = {{.memory_type = Copy2d::kHost, .host = from, .pitch = pitch},
                           {.memory_type = Copy2d::kDevice, .device = to, .pitch = pitch},
                           static_cast<size_t>(range.bytes),
                           static_cast<size_t>(range.count)};
      return cuda_.copy_2d(&copy, gpu_->stream);
    }
    int result = 0;
    for (int64_t i = 0; i < range.count && result == 0; ++i) {
      result = cuda_.copy_to_device(to + i * range.pitch, from + i * range.pitch, range.bytes,
                                    gpu_->stream);
    }
    return result;
  }

  // Just before the first copy. Any sooner would hold up earlier batches' copies.
  absl::Status FenceCopies() const {
    if (attached_ != nullptr) return attached_->free.MakeWait(gpu_->stream);
    for (const GpuEvent& event : consumed_) CF_RETURN_IF_ERROR(event.MakeWait(gpu_->stream));
    return all_consumed_.MakeWait(gpu_->stream);
  }

  // The event follows all the work, so that a batch abandoned half way is fenced too.
  absl::Status RunWaiting() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (arrays_.empty() || waiting_.empty()) return absl::OkStatus();
    const Gpu::Scope scope(*gpu_);
    if (!copies_fenced_) CF_RETURN_IF_ERROR(FenceCopies());
    copies_fenced_ = true;
    absl::Status status;
    for (const GpuWork& work : std::exchange(waiting_, {})) {
      if (status.ok()) status = work(arrays_);
    }
    const absl::Status recorded = copied_.Record(gpu_->stream);
    unfenced_ = unfenced_ || !recorded.ok();
    return status.ok() ? recorded : status;
  }

  const std::shared_ptr<const Gpu> gpu_;
  const CudaDriver& cuda_;
  void* host_ = nullptr;
  uint64_t own_memory_ = 0;

  std::shared_ptr<const Layout> layout_;
  std::unique_ptr<FrameworkMemory> attached_;
  std::vector<uint64_t> arrays_;  // on the GPU; empty until there is memory for them

  Mutex mutex_;
  // Written and not yet copied: from an array and an offset in it to the run's end.
  std::map<std::pair<size_t, int64_t>, int64_t> landed_ ABSL_GUARDED_BY(mutex_);
  std::vector<GpuWork> waiting_ ABSL_GUARDED_BY(mutex_);
  bool copies_fenced_ ABSL_GUARDED_BY(mutex_) = false;

  GpuEvent copied_;
  std::vector<Consumer> consumers_;
  std::deque<GpuEvent> consumed_;  // one for each of the last batch's consumers, at least
  GpuEvent all_consumed_;          // follows the work of every stream
  bool used_anywhere_ = false;
  bool unfenced_ = false;  // some work on the buffer has no event after it
};

}  // namespace

BufferMaker CudaBufferMaker(std::shared_ptr<const Gpu> gpu, bool with_gpu_memory) {
  return [gpu = std::move(gpu), with_gpu_memory](
             int64_t bytes,
             std::unique_ptr<SharedRegion> region) -> absl::StatusOr<std::unique_ptr<BatchBuffer>> {
    auto buffer = std::make_unique<CudaBuffer>(gpu);
    CF_RETURN_IF_ERROR(Within("a batch of " + FormatSize(bytes),
                              buffer->Allocate(bytes, std::move(region), with_gpu_memory)));
    return buffer;
  };
}

}  // namespace chunkfeed::client
