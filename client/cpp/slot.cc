#include "client/cpp/slot.h"

#include "client/cpp/cuda_slot.h"
#include "common/pages.h"
#include "common/size.h"
#include "common/text.h"

namespace chunkfeed::client {
namespace {

class HostSlot final : public Slot {
 public:
  explicit HostSlot(int64_t bytes) : bytes_(bytes), data_(AllocatePages(bytes)) {}
  ~HostSlot() override {
    if (data_ != nullptr) FreePages(data_, bytes_);
  }

  std::byte* host() const override { return data_; }

 private:
  const size_t bytes_;
  std::byte* const data_;
};

absl::StatusOr<std::unique_ptr<Slot>> NewHostSlot(int64_t bytes) {
  auto slot = std::make_unique<HostSlot>(bytes);
  if (slot->host() == nullptr) return TooLarge("no memory for a batch of {}", FormatSize(bytes));
  return slot;
}

}  // namespace

absl::StatusOr<SlotMaker> SlotMakerFor(const std::string& device) {
  if (device == "cpu") return SlotMaker(NewHostSlot);
  const std::optional<int> number =
      device.starts_with("cuda:") ? ParseNumber<int>(device.substr(5)) : std::nullopt;
  if (device != "cuda" && number.value_or(-1) < 0) {
    return BadArgument(R"(device must be "cpu", "cuda" or "cuda:N", got {})", Quoted(device));
  }
  return Within("device " + Quoted(device), CudaSlotMaker(number));
}

absl::StatusOr<std::shared_ptr<Slot>> SlotPool::Take() {
  std::unique_ptr<Slot> slot;
  {
    const MutexLock lock(mutex_);
    if (!spare_.empty()) {
      // In host memory the newest is likeliest to be in the processor's cache. On a GPU
      // the oldest is likeliest to be out of use.
      const auto chosen = spare_[0]->device() == nullptr ? spare_.end() - 1 : spare_.begin();
      slot = std::move(*chosen);
      spare_.erase(chosen);
    }
  }
  if (slot == nullptr) {
    CF_ASSIGN_OR_RETURN(slot, maker_(slot_bytes_));
  }
  CF_RETURN_IF_ERROR(slot->Prepare());
  return std::shared_ptr<Slot>(slot.release(), [home = weak_from_this()](Slot* released) {
    std::unique_ptr<Slot> owned(released);
    owned->Release();
    const std::shared_ptr<SlotPool> pool = home.lock();
    if (pool == nullptr) return;
    const MutexLock lock(pool->mutex_);
    if (pool->spare_.size() < pool->most_spare_) pool->spare_.push_back(std::move(owned));
  });
}

}  // namespace chunkfeed::client
