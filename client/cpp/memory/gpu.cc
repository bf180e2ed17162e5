#include "client/cpp/memory/gpu.h"

#include "common/text.h"

namespace chunkfeed::client {
namespace {

std::optional<int> GpuNumber(const std::string& device) {
  return device.starts_with("cuda:") ? ParseNumber<int>(device.substr(5)) : std::nullopt;
}

absl::Status OpenNumbered(std::optional<int> number, Gpu& gpu) {
  const CudaDriver& cuda = gpu.cuda;
  CF_RETURN_IF_ERROR(cuda.Check(cuda.init(0), "find a usable GPU"));
  int count = 0;
  CF_RETURN_IF_ERROR(cuda.Check(cuda.device_count(&count), "count the GPUs"));
  if (number.value_or(0) >= count) return Unusable("there is no such GPU; {} can be seen", count);
  if (number || cuda.context_device(&gpu.device) != 0)
    CF_RETURN_IF_ERROR(
        cuda.Check(cuda.device_get(&gpu.device, number.value_or(0)), "find the GPU"));
  CF_RETURN_IF_ERROR(cuda.Check(cuda.context_retain(&gpu.context, gpu.device), "open the GPU"));
  const Gpu::Scope scope(gpu);
  // A blocking stream would take turns with the default stream's kernels.
  return cuda.Check(cuda.stream_create(&gpu.stream, CudaDriver::kStreamNonBlocking),
                    "make a CUDA stream");
}

}  // namespace

absl::Status CheckDevice(const std::string& device) {
  if (device == "cpu") return absl::OkStatus();
  if (device != "cuda" && GpuNumber(device).value_or(-1) < 0) {
    return BadArgument(R"(device must be "cpu", "cuda" or "cuda:N", got {})", Quoted(device));
  }
  return Within("device " + Quoted(device), CudaDriver::Get().status());
}

absl::StatusOr<std::shared_ptr<const Gpu>> OpenGpu(const std::string& device) {
  CF_RETURN_IF_ERROR(CheckDevice(device));
  if (device == "cpu") return nullptr;
  const auto gpu = std::make_shared<Gpu>(**CudaDriver::Get());
  CF_RETURN_IF_ERROR(Within("device " + Quoted(device), OpenNumbered(GpuNumber(device), *gpu)));
  return gpu;
}

}  // namespace chunkfeed::client
