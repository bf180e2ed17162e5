#include "client/decoders/launch_steps.h"

#include <algorithm>

namespace chunkfeed::client {

LaunchSteps::LaunchSteps(std::span<const GpuPlan* const> plans, std::span<const uint64_t> to,
                         uint64_t stored, uint64_t scratch) {
  for (size_t chunk = 0; chunk < plans.size(); ++chunk) {
    const GpuPlan& plan = *plans[chunk];
    const auto take_scratch = [&] {
      return scratch +
             std::exchange(scratch_bytes,
                           scratch_bytes + RoundUp(plan.encoding.decoded_bytes, kTableAlignment));
    };
    const uint64_t place = to.empty() ? 0 : to[chunk];
    const uint64_t whole = plan.encoding.is_one_run() ? place : take_scratch();
    const uint64_t decoded = plan.shuffled_item_bytes > 1 ? take_scratch() : whole;
    for (const GpuPlan::Stream& stream : plan.streams) {
      Add({&stream, chunk, stored + stored_bytes, decoded + stream.offset});
      stored_bytes += RoundUp(std::ssize(stream.stored), kStreamAlignment);
    }
    if (plan.shuffled_item_bytes > 1) AddUnshuffle(plan, decoded, whole);
    if (!plan.encoding.is_one_run()) AddBox(plan.encoding.box, whole, place);
  }
}

void LaunchSteps::Add(const PlacedStream& placed) {
  const GpuPlan::Stream& stream = *placed.stream;
  const auto bytes = static_cast<uint32_t>(stream.bytes);
  if (stream.algorithm == GpuPlan::Algorithm::kNone)
    return uncompressed.push_back({placed.from, placed.to, 0, 1, 0, bytes, bytes});
  compressed[static_cast<size_t>(stream.algorithm)].push_back(placed);
  if (stream.checksum_kind == GpuPlan::Checksum::kCrc32) with_crc32.push_back(placed);
  if (stream.checksum_kind == GpuPlan::Checksum::kAdler32) with_adler32.push_back(placed);
}

void LaunchSteps::AddUnshuffle(const GpuPlan& plan, uint64_t from, uint64_t to) {
  const int64_t width = plan.shuffled_item_bytes;
  for (int64_t at = 0; at < plan.encoding.decoded_bytes; at += plan.block_bytes) {
    const int64_t bytes = std::min(plan.block_bytes, plan.encoding.decoded_bytes - at);
    unshuffles.push_back({from + at, to + at, 1, bytes / width, width, static_cast<uint32_t>(width),
                          static_cast<uint32_t>(bytes)});
  }
}

void LaunchSteps::AddBox(const ChunkBox& box, uint64_t from, uint64_t to) {
  box.ForEachPlane([&](int64_t in_chunk, int64_t in_sample, const ChunkBox::Axis& runs) {
    planes.push_back({from + in_chunk, to + in_sample, runs.chunk_stride, 1, runs.sample_stride,
                      static_cast<uint32_t>(box.run_bytes),
                      static_cast<uint32_t>(box.run_bytes * runs.count)});
  });
}

}  // namespace chunkfeed::client
