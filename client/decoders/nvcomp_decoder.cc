// A launch's GPU memory holds, in turn: the stored streams and the tables, which are a copy of its
// page-locked memory; the chunks that are not decoded straight into their places; and nvCOMP's
// temporary memory. The tables come back with the results in them.

#include "client/decoders/nvcomp_decoder.h"

#include <algorithm>

#include "client/decoders/gpu_workspace.h"
#include "client/decoders/launch_steps.h"

namespace chunkfeed::client {
namespace {

constexpr unsigned kBlockThreads = 256;

template <typename T>
T* AtAddress(uint64_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

NvcompLibrary::Batch SizesOf(std::span<const PlacedStream> streams) {
  NvcompLibrary::Batch batch = {.count = streams.size()};
  for (const PlacedStream& placed : streams) {
    batch.most_bytes = std::max<size_t>(batch.most_bytes, placed.stream->bytes);
    batch.all_bytes += placed.stream->bytes;
  }
  return batch;
}

// At least what NvcompLaunch's tables take.
int64_t TableBytes(const LaunchSteps& steps) {
  constexpr size_t kMostTables = 32;
  size_t bytes = kMostTables * kTableAlignment;
  for (const std::vector<PlacedStream>& streams : steps.compressed) bytes += streams.size() * 6 * 8;
  bytes += steps.with_crc32.size() * 4 * 8 + steps.with_adler32.size() * sizeof(AdlerSums);
  bytes += (steps.uncompressed.size() + steps.unshuffles.size() + steps.planes.size()) *
           sizeof(ByteCopy);
  return static_cast<int64_t>(bytes);
}

class NvcompLaunch final : public GpuLaunch {
 public:
  NvcompLaunch(std::shared_ptr<GpuWorkspace> workspace, std::vector<const GpuPlan*> plans)
      : workspace_(std::move(workspace)),
        gpu_(*workspace_->gpu),
        nvcomp_(workspace_->nvcomp),
        plans_(std::move(plans)),
        sizes_(plans_, {}, 0, 0),
        tables_offset_(RoundUp(sizes_.stored_bytes, kTableAlignment)),
        host_bytes_(RoundUp(tables_offset_ + TableBytes(sizes_), kTableAlignment)),
        done_(workspace_->gpu) {}

  ~NvcompLaunch() override {
    const Gpu::Scope scope(gpu_);
    if (!host_.empty() && done_.WaitOnHost().ok()) workspace_->GiveBack(host_);
  }

  absl::Status Stage() {
    const Gpu::Scope scope(gpu_);
    CF_ASSIGN_OR_RETURN(host_, workspace_->TakeHostMemory(host_bytes_));
    std::byte* to = host_.data();
    for (const GpuPlan* plan : plans_) {
      for (const GpuPlan::Stream& stream : plan->streams) {
        std::ranges::copy(stream.stored, to);
        to += RoundUp(std::ssize(stream.stored), kStreamAlignment);
      }
    }
    return absl::OkStatus();
  }

  absl::Status Enqueue(std::span<const uint64_t> to) override {
    for (size_t i = 0; i < sizes_.compressed.size(); ++i) {
      if (sizes_.compressed[i].empty()) continue;
      size_t bytes = 0;
      CF_RETURN_IF_ERROR(nvcomp_.Check(
          nvcomp_.algorithms[i].temporary_bytes(SizesOf(sizes_.compressed[i]), &bytes, stream()),
          "size its temporary memory"));
      temporary_bytes_ = std::max(temporary_bytes_, static_cast<int64_t>(bytes));
    }
    const int64_t all_bytes = host_bytes_ + sizes_.scratch_bytes + temporary_bytes_;
    return workspace_->WithGpuMemory(all_bytes, [&](uint64_t memory) {
      absl::Status status = EnqueueIn(memory, to);
      status.Update(done_.Record(gpu_.stream));
      has_run_ = status.ok();
      return status;
    });
  }

  absl::StatusOr<std::vector<size_t>> Failures() override {
    const Gpu::Scope scope(gpu_);
    CF_RETURN_IF_ERROR(done_.WaitOnHost());
    std::vector<bool> failed(plans_.size(), !has_run_);
    for (size_t i = 0; has_run_ && i < checks_.size(); ++i) checks_[i](failed);
    std::vector<size_t> numbers;
    for (size_t i = 0; i < failed.size(); ++i) {
      if (failed[i]) numbers.push_back(i);
    }
    return numbers;
  }

 private:
  // The same entries in page-locked memory and on the GPU.
  template <typename T>
  struct Table {
    const T* on_host;
    T* on_gpu;
  };

  cudaStream_t stream() const { return static_cast<cudaStream_t>(gpu_.stream); }

  // With `entry_of` each of `items`.
  template <typename Items, typename EntryOf>
  auto AddTable(const Items& items, EntryOf entry_of) {
    using Entry = std::decay_t<decltype(entry_of(items[0]))>;
    const int64_t offset = tables_end_;
    tables_end_ +=
        RoundUp(std::ssize(items) * static_cast<int64_t>(sizeof(Entry)), kTableAlignment);
    CF_CHECK(tables_end_ <= host_bytes_);
    auto* entries = reinterpret_cast<Entry*>(host_.data() + offset);
    std::ranges::transform(items, entries, entry_of);
    return Table<Entry>{entries, AtAddress<Entry>(memory_ + offset)};
  }

  // A stream fails its chunk unless `is_right` says so of its number, once the tables are back.
  void AddCheck(const std::vector<PlacedStream>& streams,
                std::function<bool(size_t, const GpuPlan::Stream&)> is_right) {
    checks_.emplace_back([streams, is_right = std::move(is_right)](std::vector<bool>& failed) {
      for (size_t i = 0; i < streams.size(); ++i) {
        if (!is_right(i, *streams[i].stream)) failed[streams[i].chunk] = true;
      }
    });
  }

  static void* Decoded(const PlacedStream& placed) { return AtAddress<void>(placed.to); }
  static size_t DecodedBytes(const PlacedStream& placed) { return placed.stream->bytes; }
  static nvcompStatus_t NotYetRun(const PlacedStream& /*placed*/) { return nvcompErrorInternal; }

  void AddDecoding(const NvcompLibrary::Algorithm& algorithm,
                   const std::vector<PlacedStream>& streams) {
    if (streams.empty()) return;
    NvcompLibrary::Batch batch = SizesOf(streams);
    batch.stored =
        AddTable(streams, [](auto& each) { return AtAddress<const void>(each.from); }).on_gpu;
    batch.stored_bytes =
        AddTable(streams, [](auto& each) { return each.stream->stored.size(); }).on_gpu;
    batch.decoded = AddTable(streams, Decoded).on_gpu;
    batch.room_bytes = AddTable(streams, DecodedBytes).on_gpu;
    const Table<size_t> bytes = AddTable(streams, [](auto&) { return size_t{0}; });
    const Table<nvcompStatus_t> statuses = AddTable(streams, NotYetRun);
    batch.decoded_bytes = bytes.on_gpu;
    batch.statuses = statuses.on_gpu;
    kernels_.emplace_back([this, &algorithm, batch] {
      void* temporary = AtAddress<void>(memory_ + host_bytes_ + sizes_.scratch_bytes);
      return nvcomp_.Check(algorithm.decode(batch, temporary, temporary_bytes_, stream()),
                           "decode");
    });
    AddCheck(streams, [=](size_t i, const GpuPlan::Stream& planned) {
      return statuses.on_host[i] == nvcompSuccess &&
             bytes.on_host[i] == static_cast<size_t>(planned.bytes);
    });
  }

  void AddCrc32(const std::vector<PlacedStream>& streams) {
    if (streams.empty()) return;
    const Table<void*> decoded = AddTable(streams, Decoded);
    const Table<size_t> bytes = AddTable(streams, DecodedBytes);
    const Table<uint32_t> sums = AddTable(streams, [](auto&) { return uint32_t{0}; });
    const Table<nvcompStatus_t> statuses = AddTable(streams, NotYetRun);
    kernels_.emplace_back([=, this, sizes = SizesOf(streams)] {
      nvcompBatchedCRC32Opts_t options = {.spec = nvcompCRC32};
      nvcompStatus_t status =
          nvcomp_.crc32_configuration(nvcompCRC32IgnoredInputChunkBytes, sizes.count,
                                      &options.kernel_conf, sizes.most_bytes, stream());
      if (status == nvcompSuccess) {
        status = nvcomp_.crc32(decoded.on_gpu, bytes.on_gpu, sizes.count, sums.on_gpu, options,
                               nvcompCRC32OnlySegment, statuses.on_gpu, stream());
      }
      return nvcomp_.Check(status, "compute checksums");
    });
    AddCheck(streams, [=](size_t i, const GpuPlan::Stream& planned) {
      return statuses.on_host[i] == nvcompSuccess && sums.on_host[i] == planned.checksum;
    });
  }

  void AddAdler32(const std::vector<PlacedStream>& streams) {
    if (streams.empty()) return;
    const Table<AdlerSums> sums =
        AddTable(streams, [](auto& each) { return AdlerSums{each.to, DecodedBytes(each)}; });
    // Each thread ends with two atomic additions, so there are fewer.
    AddKernel(workspace_->adler_sums, sums.on_gpu, streams.size(),
              SizesOf(streams).most_bytes / 16);
    AddCheck(streams, [=](size_t i, const GpuPlan::Stream& planned) {
      return sums.on_host[i].Checksum() == planned.checksum;
    });
  }

  void AddCopies(const std::vector<ByteCopy>& copies) {
    if (copies.empty()) return;
    AddKernel(workspace_->copy_bytes, AddTable(copies, std::identity()).on_gpu, copies.size(),
              std::ranges::max(copies, {}, &ByteCopy::bytes).bytes);
  }

  // A thread takes about 64 of the bytes of the largest entry.
  void AddKernel(void* kernel, void* table, size_t entries, size_t most_bytes) {
    const auto blocks = std::clamp<unsigned>(most_bytes / 64 / kBlockThreads, 1, 256);
    kernels_.emplace_back([=, this]() mutable {
      void* parameter = static_cast<void*>(&table);
      return gpu_.cuda.Check(gpu_.cuda.launch(kernel, entries, blocks, 1, kBlockThreads, 1, 1, 0,
                                              gpu_.stream, &parameter, nullptr),
                             "launch a kernel");
    });
  }

  absl::Status EnqueueIn(uint64_t memory, std::span<const uint64_t> to) {
    const CudaDriver& cuda = gpu_.cuda;
    const LaunchSteps steps(plans_, to, memory, memory + host_bytes_);
    memory_ = memory;
    tables_end_ = tables_offset_;
    for (size_t i = 0; i < steps.compressed.size(); ++i)
      AddDecoding(nvcomp_.algorithms[i], steps.compressed[i]);
    AddCopies(steps.uncompressed);
    AddCrc32(steps.with_crc32);
    AddAdler32(steps.with_adler32);
    AddCopies(steps.unshuffles);
    AddCopies(steps.planes);
    CF_RETURN_IF_ERROR(cuda.Check(
        cuda.copy_to_device(memory, host_.data(), tables_end_, gpu_.stream), "copy to the GPU"));
    for (const auto& kernel : std::exchange(kernels_, {})) CF_RETURN_IF_ERROR(kernel());
    return cuda.Check(cuda.copy_to_host(&host_[tables_offset_], memory + tables_offset_,
                                        tables_end_ - tables_offset_, gpu_.stream),
                      "copy from the GPU");
  }

  const std::shared_ptr<GpuWorkspace> workspace_;
  const Gpu& gpu_;
  const NvcompLibrary& nvcomp_;
  const std::vector<const GpuPlan*> plans_;
  const LaunchSteps sizes_;
  const int64_t tables_offset_;
  const int64_t host_bytes_;
  MutableBytes host_;

  uint64_t memory_ = 0;  // the workspace's, when this was queued
  int64_t temporary_bytes_ = 0;
  int64_t tables_end_ = 0;
  std::vector<std::function<absl::Status()>> kernels_;  // until the tables are on their way
  std::vector<std::function<void(std::vector<bool>& failed)>> checks_;
  GpuEvent done_;
  bool has_run_ = false;
};

class NvcompDecoder final : public GpuDecoder {
 public:
  explicit NvcompDecoder(std::shared_ptr<GpuWorkspace> workspace)
      : workspace_(std::move(workspace)) {}

  absl::StatusOr<std::unique_ptr<GpuLaunch>> Stage(std::vector<const GpuChunk*> chunks) override {
    std::vector<const GpuPlan*> plans;
    for (const GpuChunk* chunk : chunks) plans.push_back(static_cast<const GpuPlan*>(chunk));
    auto launch = std::make_unique<NvcompLaunch>(workspace_, std::move(plans));
    CF_RETURN_IF_ERROR(launch->Stage());
    return launch;
  }

 private:
  const std::shared_ptr<GpuWorkspace> workspace_;
};

}  // namespace

absl::Status CheckNvcomp(const CudaDriver& cuda) {
  CF_ASSIGN_OR_RETURN(const NvcompLibrary* nvcomp, NvcompLibrary::Get());
  int version = 0;
  CF_RETURN_IF_ERROR(cuda.Check(cuda.version(&version), "find the driver's version"));
  const int needed = static_cast<int>(nvcomp->properties.cudart_version / 1000);
  return version / 1000 >= needed
             ? absl::OkStatus()
             : Unusable("this nvCOMP needs a driver for CUDA {}, and the driver is for CUDA {}",
                        needed, version / 1000);
}

absl::StatusOr<std::shared_ptr<GpuDecoder>> NewGpuDecoder(std::shared_ptr<const Gpu> gpu) {
  CF_ASSIGN_OR_RETURN(const NvcompLibrary* nvcomp, NvcompLibrary::Get());
  auto workspace = std::make_shared<GpuWorkspace>(std::move(gpu), *nvcomp);
  {
    const Gpu::Scope scope(*workspace->gpu);
    CF_RETURN_IF_ERROR(workspace->LoadKernels());
  }
  return std::make_shared<NvcompDecoder>(std::move(workspace));
}

}  // namespace chunkfeed::client
