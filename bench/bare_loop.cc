// Only reads and decodes, with the codecs' own libraries, into a buffer that each thread reuses.
// Usage: bare_loop THREADS raw|blosc|zstd DECODED_BYTES
// Standard input has a line for each chunk: its offset, its stored bytes and its file. It makes
// one pass over them in a shuffled order, and prints the seconds.

#include <blosc.h>
#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>
#include <zstd.h>

#include <algorithm>
#include <atomic>
#include <barrier>
#include <chrono>
#include <iostream>
#include <random>
#include <string>
#include <thread>
#include <vector>

namespace {

struct Range {
  off_t offset = 0;
  ssize_t bytes = 0;
  std::string path;
};

// The clock starts when all threads have their buffers.
struct StartClock {
  std::chrono::steady_clock::time_point* start;
  void operator()() const noexcept { *start = std::chrono::steady_clock::now(); }
};
using Ready = std::barrier<StartClock>;

bool ReadAll(const std::vector<Range>& ranges, std::atomic<size_t>& next, const std::string& codec,
             ssize_t bytes, Ready& ready) {
  std::vector<char> stored(2 * bytes);
  std::vector<char> decoded(bytes);
  ZSTD_DCtx* zstd = ZSTD_createDCtx();
  ready.arrive_and_wait();
  bool sound = true;
  for (size_t i = next++; sound && i < ranges.size(); i = next++) {
    const Range& range = ranges[i];
    const int fd = open(range.path.c_str(), O_RDONLY);
    ssize_t count = pread(fd, stored.data(), std::min(range.bytes, 2 * bytes), range.offset);
    close(fd);
    if (codec == "blosc" && count > 0)
      count = blosc_decompress_ctx(stored.data(), decoded.data(), bytes, 1);
    if (codec == "zstd" && count > 0)
      count = static_cast<ssize_t>(
          ZSTD_decompressDCtx(zstd, decoded.data(), bytes, stored.data(), count));
    sound = count == bytes;
  }
  ZSTD_freeDCtx(zstd);
  return sound;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  // Blosc allocates on every call, which must not mean fresh pages.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
  std::vector<Range> ranges;
  for (Range range; std::getline(std::cin >> range.offset >> range.bytes >> std::ws, range.path);)
    ranges.push_back(range);
  std::ranges::shuffle(ranges, std::mt19937(std::random_device()()));
  std::vector<std::thread> threads(std::atoi(argv[1]));
  std::chrono::steady_clock::time_point start;
  Ready ready(std::ssize(threads), {&start});
  std::atomic<size_t> next = 0;
  std::atomic<bool> sound = true;
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      if (!ReadAll(ranges, next, argv[2], std::atol(argv[3]), ready)) sound = false;
    });
  }

  for (std::thread& thread : threads) thread.join();
  std::cout << std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count()
            << '\n';
  return sound ? 0 : 1;
}
