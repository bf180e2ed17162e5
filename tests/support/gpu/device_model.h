// The simulated GPUs' streams and memory, for the driver's calls and for the stand-in for nvCOMP.
// Callers hold `mutex`, as operations do while they run.

#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace chunkfeed::test::cuda {

struct Stream;

// For each stream, how many of its operations are known to come first.
using Known = std::map<Stream*, size_t>;

struct Stream {
  enum class Kind : uint8_t { kLegacy, kBlocking, kNonBlocking, kOfLibrary };

  int gpu;
  Kind kind;
  bool capturing = false;
  bool destroyed = false;
  Known known;
  std::deque<std::function<void()>> queue;
  size_t finished = 0;
};

extern std::recursive_mutex mutex;
extern std::vector<std::string> faults;

// This thread's current GPUs, the latest last.
std::vector<int>& Contexts();

Stream& AddStream(int gpu, Stream::Kind kind);
// The default streams are those of the current GPU, or else of the first.
Stream& StreamOf(void* handle);
bool IsCapturing(int gpu, bool only_blocking = false);

// All that an event on the stream, or on the GPU's context, would follow now.
Known KnownAfter(Stream& stream);
Known KnownAfterAll(int gpu);

void Enqueue(Stream& stream, std::function<void()> operation);
void MakeWait(Stream& stream, const Known& known);
void RunUpTo(const Known& known);

// Its address cannot be read by the host, like a real GPU's.
uint64_t Allocate(int gpu, size_t bytes);
void Free(uint64_t address);

// For an operation that is running: where the bytes really are. After a fault, some other memory.
char* Access(uint64_t address, size_t bytes, bool writes);

}  // namespace chunkfeed::test::cuda
