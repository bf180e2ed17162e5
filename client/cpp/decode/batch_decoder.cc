#include "client/cpp/decode/batch_decoder.h"

#include "common/size.h"
#include "common/text.h"

namespace chunkfeed::client {
namespace {

// nvCOMP is fast only on many chunks at once, and for zstd takes three times this as working
// memory.
constexpr int64_t kLaunchBytes = 128 * kMiB;

}  // namespace

void BatchDecoder::Decode(ReceivedChunk chunk) {
  const Clock::time_point start = Clock::now();
  std::unique_ptr<GpuChunk> plan =
      decoding_.gpu() != nullptr ? chunk.encoding->decoder->PlanForGpu(chunk.bytes()) : nullptr;
  std::shared_ptr<Launch> full;
  if (plan == nullptr) {
    Fail(DecodeOnCpu(chunk), chunk.sender);
  } else {
    const MutexLock lock(mutex_);
    if (next_ == nullptr) next_ = std::make_shared<Launch>();
    next_->decoded_bytes += chunk.encoding->encoding.decoded_bytes;
    next_->chunks.push_back({std::move(chunk), std::move(plan)});
    if (next_->decoded_bytes >= kLaunchBytes) full = std::move(next_);
  }
  if (full != nullptr) Start(full);
  counters_.cpu_seconds += SecondsSince(start);
}

void BatchDecoder::Fail(const absl::Status& status, size_t sender) {
  if (status.ok()) return;
  const MutexLock lock(mutex_);
  if (!failure_) failure_ = {status, sender};
}

absl::Status BatchDecoder::DecodeOnCpu(const ReceivedChunk& chunk) {
  const PreparedEncoding& prepared = *chunk.encoding;
  absl::Status status = prepared.decoder->Decode(
      chunk.bytes(), buffer_->host() + layout_->arrays[chunk.array].offset + chunk.offset);
  if (!status.ok()) return Within(prepared.field + ", " + Printable(chunk.name), status);
  Count(chunk, prepared.encoding.codecs.empty() ? DecodedOn::kDaemon : DecodedOn::kCpu);
  if (!buffer_->gpu()) return status;
  prepared.in_sample.ForEachPlane([&](int64_t, int64_t in_sample, const ChunkBox::Axis& runs) {
    status.Update(buffer_->Written({chunk.array, chunk.offset + in_sample,
                                    prepared.in_sample.run_bytes, runs.count, runs.sample_stride}));
  });
  return status;
}

void BatchDecoder::Count(const ReceivedChunk& chunk, DecodedOn place) {
  if (chunk.encoding->is_fill) return;
  counters_.bytes[chunk.array][static_cast<size_t>(place)] += chunk.encoding->box_bytes;
  if (place != DecodedOn::kDaemon) ++counters_.chunks;
}

void BatchDecoder::LaunchRest() {
  std::shared_ptr<Launch> rest;
  {
    const MutexLock lock(mutex_);
    rest = std::move(next_);
  }
  if (rest != nullptr) Start(rest);
}

void BatchDecoder::Start(const std::shared_ptr<Launch>& launch) {
  if (GpuDecoder* gpu = decoding_.gpu()) {
    std::vector<const GpuChunk*> plans;
    for (const PlannedChunk& planned : launch->chunks) plans.push_back(planned.plan.get());
    absl::StatusOr<std::unique_ptr<GpuLaunch>> staged = gpu->Stage(std::move(plans));
    if (staged.ok()) {
      launch->on_gpu = *std::move(staged);
    } else {
      decoding_.StopUsingGpu(staged.status());
    }
  }
  if (launch->on_gpu == nullptr) {
    for (const auto& [chunk, plan] : launch->chunks) Fail(DecodeOnCpu(chunk), chunk.sender);
    return;
  }
  const auto enqueue = [launch, &decoding = decoding_](std::span<const uint64_t> arrays) {
    std::vector<uint64_t> to;
    for (const auto& [chunk, plan] : launch->chunks)
      to.push_back(arrays[chunk.array] + chunk.offset);
    if (const absl::Status status = launch->on_gpu->Enqueue(to); !status.ok())
      decoding.StopUsingGpu(status);
    return absl::OkStatus();
  };
  Fail(buffer_->Enqueue(enqueue), launch->chunks[0].chunk.sender);
  const MutexLock lock(mutex_);
  started_.push_back(launch);
}

// Sets `sender` to that of the chunk that fails.
absl::Status BatchDecoder::Check(const Launch& launch, size_t& sender) {
  CF_ASSIGN_OR_RETURN(const std::vector<size_t> failures, launch.on_gpu->Failures());
  for (size_t i = 0, failed = 0; i < launch.chunks.size(); ++i) {
    const ReceivedChunk& chunk = launch.chunks[i].chunk;
    if (failed == failures.size() || failures[failed] != i) {
      Count(chunk, DecodedOn::kGpu);
      continue;
    }
    ++failed;
    sender = chunk.sender;
    CF_RETURN_IF_ERROR(DecodeOnCpu(chunk));
    decoding_.StopUsingGpu(Unusable("it has failed on {}, {}, which is sound",
                                    chunk.encoding->field, Printable(chunk.name)));
  }
  return failures.empty() ? absl::OkStatus() : buffer_->Seal();
}

std::optional<BatchDecoder::Failure> BatchDecoder::Finish() {
  const MutexLock lock(mutex_);
  for (const std::shared_ptr<Launch>& launch : std::exchange(started_, {})) {
    size_t sender = launch->chunks[0].chunk.sender;
    if (failure_) break;
    if (const absl::Status status = Check(*launch, sender); !status.ok())
      failure_ = {status, sender};
  }
  return failure_;
}

}  // namespace chunkfeed::client
