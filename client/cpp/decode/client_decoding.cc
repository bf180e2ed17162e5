#include "client/cpp/decode/client_decoding.h"

#include <algorithm>
#include <atomic>

#include "common/module.h"
#include "common/shape.h"
#include "common/text.h"

namespace chunkfeed::client {
namespace {

// They decode faster than any link delivers, and a host has a loader for each GPU.
constexpr size_t kMostDecoderThreads = 16;

constexpr size_t kMostPreparedEncodings = 4096;

std::string WithoutGpu(const absl::Status& cause) {
  return R"(decode="client" uses this host's processors, and not the GPU: )" + MessageOf(cause);
}

std::vector<CodecName> NamesOf(const google::protobuf::RepeatedPtrField<v1::Codec>& codecs) {
  std::vector<CodecName> names;
  for (const v1::Codec& codec : codecs)
    names.push_back({codec.name(), {codec.parameters().begin(), codec.parameters().end()}});
  return names;
}

// Makes the runs as long as they are in the sample and, if `in_chunk`, there too.
ChunkBox WithLongRuns(ChunkBox box, bool in_chunk) {
  while (!box.axes.empty() && box.axes.back().sample_stride == box.run_bytes &&
         (!in_chunk || box.axes.back().chunk_stride == box.run_bytes)) {
    box.run_bytes *= box.axes.back().count;
    box.axes.pop_back();
  }
  return box;
}

// Fills in all but the field and the decoder. False unless the box lies inside the chunk, and no
// two of its elements have one place in the sample.
bool SetEncoding(const v1::StreamResponse::Encoding& message, int64_t item_bytes,
                 PreparedEncoding& prepared) {
  const int64_t decoded_bytes = message.decoded_bytes();
  if (decoded_bytes < 1 || decoded_bytes > kMaxBytes || message.offset() < 0 ||
      message.offset() > decoded_bytes || message.axes_size() > static_cast<int>(kMaxRank))
    return false;
  ChunkBox box = {message.offset(), item_bytes};
  int64_t low = box.offset;
  int64_t high = low + item_bytes;
  prepared.box_bytes = prepared.reach_bytes = item_bytes;
  for (int i = message.axes_size(); i-- > 0;) {
    const v1::StreamResponse::Encoding::Axis& axis = message.axes(i);
    if (axis.count() < 1) return false;
    const int64_t most_stride = kMaxBytes / static_cast<int64_t>(kMaxRank) / axis.count();
    if (axis.chunk_stride() < -most_stride || axis.chunk_stride() > most_stride ||
        axis.sample_stride() < prepared.reach_bytes || axis.sample_stride() > most_stride)
      return false;
    (axis.chunk_stride() < 0 ? low : high) += (axis.count() - 1) * axis.chunk_stride();
    prepared.reach_bytes += (axis.count() - 1) * axis.sample_stride();
    prepared.box_bytes *= axis.count();
    box.axes.insert(box.axes.begin(), {axis.count(), axis.chunk_stride(), axis.sample_stride()});
  }
  prepared.encoding = {NamesOf(message.codecs()), decoded_bytes, WithLongRuns(box, true)};
  prepared.in_sample = WithLongRuns(box, false);
  prepared.is_fill = message.codecs().empty() && decoded_bytes < prepared.box_bytes;
  return low >= 0 && high <= decoded_bytes;
}

}  // namespace

absl::StatusOr<std::unique_ptr<ClientDecoding>> ClientDecoding::Open(
    const v1::Schema& schema, bool for_gpu, std::vector<std::string>& warnings) {
  CF_ASSIGN_OR_RETURN(void* entry,
                      Within(R"(decode="client")", LoadModule("decoders", kDecodersEntryPoint)));
  const DecodersModule& module = *reinterpret_cast<DecodersEntryPoint>(entry)();
  std::unique_ptr<ClientDecoding> decoding(new ClientDecoding(module));
  const auto suits_gpu = [&](const v1::Schema::StoredArray& array) {
    return module.SuitsGpu(NamesOf(array.codecs()));
  };
  if (!for_gpu || std::ranges::none_of(schema.stored_arrays(), suits_gpu)) return decoding;
  CF_ASSIGN_OR_RETURN(const CudaDriver* cuda, CudaDriver::Get());
  const absl::Status nvcomp = module.CheckNvcomp(*cuda);
  decoding->uses_gpu_ = nvcomp.ok();
  static std::atomic<bool> warned = false;
  if (!nvcomp.ok()) {
    warnings.push_back(WithoutGpu(nvcomp));
  } else if (!warned.exchange(true)) {
    warnings.emplace_back(
        R"(decode="client" on a GPU is unproven: it has been tested only against a simulated one. )"
        R"(Compare some batches with those of decode="daemon")");
  }
  return decoding;
}

void ClientDecoding::Start(const std::shared_ptr<const Gpu>& gpu) {
  threads_ = module_.NewThreads(kMostDecoderThreads);
  if (!uses_gpu_ || gpu == nullptr) return;
  const absl::StatusOr<std::shared_ptr<GpuDecoder>> decoder = module_.NewGpuDecoder(gpu);
  if (!decoder.ok()) return StopUsingGpu(decoder.status());
  gpu_ = *decoder;
}

void ClientDecoding::StopUsingGpu(const absl::Status& cause) {
  if (uses_gpu_.exchange(false)) warnings_.Add(WithoutGpu(cause));
}

DecodedOn ClientDecoding::PlaceOf(const v1::Schema::StoredArray& array) const {
  return uses_gpu_ && module_.SuitsGpu(NamesOf(array.codecs())) ? DecodedOn::kGpu : DecodedOn::kCpu;
}

absl::StatusOr<std::shared_ptr<const PreparedEncoding>> ClientDecoding::Prepare(
    const v1::StreamResponse::Encoding& message, int64_t item_bytes) {
  auto key = std::pair(message.SerializeAsString(), item_bytes);
  const MutexLock lock(mutex_);
  if (const auto known = prepared_.find(key); known != prepared_.end()) return known->second;
  const auto prepared = std::make_shared<PreparedEncoding>();
  prepared->field = Printable(message.field());
  if (!SetEncoding(message, item_bytes, *prepared))
    return Damaged("the daemon sent a box that does not fit its chunk");
  CF_ASSIGN_OR_RETURN(prepared->decoder,
                      Within(prepared->field, module_.NewDecoder(prepared->encoding)));
  if (prepared_.size() == kMostPreparedEncodings) prepared_.clear();
  return prepared_[std::move(key)] = prepared;
}

}  // namespace chunkfeed::client
