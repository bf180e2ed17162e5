#include "tests/support/gpu/device_model.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <list>
#include <utility>

namespace chunkfeed::test::cuda {
namespace {

struct Use {
  size_t number = 0;  // on its stream
  size_t serial = 0;  // among all that were queued
};

struct DeviceMemory {
  int gpu;
  std::string bytes;
  std::map<std::pair<Stream*, bool>, Use> last_uses;  // by stream, and whether they write
};

struct Running {
  Stream* stream;
  Use use;
  Known known;
  // What it last read, and last wrote. A kernel comes back for each byte.
  std::array<std::pair<uint64_t, DeviceMemory*>, 2> checked;
};

std::list<Stream> streams;
std::map<uint64_t, DeviceMemory> device_memory;
Running* running = nullptr;
size_t queued = 0;

void Merge(const Known& more, Known& known) {
  for (const auto& [stream, count] : more) known[stream] = std::max(known[stream], count);
}

void Push(Stream& stream, std::function<void()> operation) {
  stream.queue.push_back(std::move(operation));
  ++stream.known[&stream];
}

// The legacy default stream and the blocking ones wait for each other.
void WaitImplicitly(Stream& stream) {
  using enum Stream::Kind;
  if (stream.kind == kLegacy && IsCapturing(stream.gpu, /*only_blocking=*/true))
    faults.emplace_back("the legacy default stream spoils a capture");
  Known before;
  for (const Stream& other : streams) {
    if (other.gpu == stream.gpu && ((stream.kind == kLegacy && other.kind == kBlocking) ||
                                    (stream.kind == kBlocking && other.kind == kLegacy)))
      Merge(other.known, before);
  }
  if (before.empty()) return;
  Push(stream, [before] { RunUpTo(before); });
  Merge(before, stream.known);
}

void CheckOrder(DeviceMemory& memory, bool writes) {
  if (memory.gpu != running->stream->gpu) faults.emplace_back("memory is of another GPU");
  for (const auto& [key, other] : memory.last_uses) {
    const auto [stream, other_writes] = key;
    if (stream == running->stream || running->known[stream] >= other.number ||
        !(writes || other_writes))
      continue;
    const bool later_writes = running->use.serial > other.serial ? writes : other_writes;
    faults.emplace_back(later_writes ? "a copy may overwrite what a kernel uses"
                                     : "a kernel may read before its copy");
  }
  memory.last_uses[{running->stream, writes}] = running->use;
}

}  // namespace

std::recursive_mutex mutex;
std::vector<std::string> faults;

std::vector<int>& Contexts() {
  thread_local std::vector<int> contexts;
  return contexts;
}

Stream& AddStream(int gpu, Stream::Kind kind) { return streams.emplace_back(Stream{gpu, kind}); }

Stream& StreamOf(void* handle) {
  const auto number = reinterpret_cast<uintptr_t>(handle);
  if (number > 2) {
    auto& stream = *static_cast<Stream*>(handle);
    if (stream.destroyed) faults.emplace_back("a stream is used after it was destroyed");
    return stream;
  }
  static std::map<int, Stream*> legacy;
  thread_local std::map<int, Stream*> per_thread;
  const int gpu = Contexts().empty() ? 0 : Contexts().back();
  Stream*& stream = (number == 2 ? per_thread : legacy)[gpu];
  if (stream == nullptr)
    stream = &AddStream(gpu, number == 2 ? Stream::Kind::kBlocking : Stream::Kind::kLegacy);
  return *stream;
}

bool IsCapturing(int gpu, bool only_blocking) {
  return std::ranges::any_of(streams, [&](const Stream& stream) {
    return stream.gpu == gpu && stream.capturing &&
           (!only_blocking || stream.kind == Stream::Kind::kBlocking);
  });
}

Known KnownAfter(Stream& stream) {
  WaitImplicitly(stream);
  return stream.known;
}

Known KnownAfterAll(int gpu) {
  Known known;
  for (const Stream& stream : streams) {
    if (stream.gpu == gpu) Merge(stream.known, known);
  }
  return known;
}

void Enqueue(Stream& stream, std::function<void()> operation) {
  Known known = KnownAfter(stream);
  // What has run is what the host has waited for.
  for (Stream& other : streams) known[&other] = std::max(known[&other], other.finished);
  Push(stream, [state = Running{&stream, {stream.known[&stream] + 1, ++queued}, std::move(known)},
                operation = std::move(operation)]() mutable {
    running = &state;
    operation();
    running = nullptr;
  });
}

void MakeWait(Stream& stream, const Known& known) {
  WaitImplicitly(stream);
  Push(stream, [known] { RunUpTo(known); });
  Merge(known, stream.known);
}

void RunUpTo(const Known& known) {
  for (const auto& [stream, count] : known) {
    while (stream->finished < count) {
      const std::function<void()> operation = std::move(stream->queue.front());
      stream->queue.pop_front();
      ++stream->finished;
      operation();
    }
  }
}

uint64_t Allocate(int gpu, size_t bytes) {
  const auto address = reinterpret_cast<uint64_t>(
      mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  device_memory[address] = {gpu, std::string(bytes, '?')};
  return address;
}

void Free(uint64_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  munmap(reinterpret_cast<void*>(address), device_memory.at(address).bytes.size());
  device_memory.erase(address);
}

char* Access(uint64_t address, size_t bytes, bool writes) {
  auto& [base, memory] = running->checked[writes ? 1 : 0];
  const auto is_inside = [&, &base = base, &memory = memory] {
    return memory != nullptr && address >= base && address - base + bytes <= memory->bytes.size();
  };
  if (is_inside()) return &memory->bytes[address - base];
  if (auto found = device_memory.upper_bound(address); found != device_memory.begin()) {
    --found;
    base = found->first;
    memory = &found->second;
  }
  if (is_inside()) {
    CheckOrder(*memory, writes);
    return &memory->bytes[address - base];
  }
  if (faults.size() < 1000) faults.emplace_back("an access is outside GPU memory");
  static std::list<std::string> elsewhere;
  if (elsewhere.empty() || elsewhere.back().size() < bytes) elsewhere.emplace_back(bytes, '\0');
  return elsewhere.back().data();
}

}  // namespace chunkfeed::test::cuda
