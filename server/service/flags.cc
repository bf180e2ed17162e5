#include "server/service/flags.h"

#include <sched.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <fstream>

#include "server/service/address.h"

namespace chunkfeed::server {
namespace {

constexpr int64_t kLeastMemory = 16 * kMiB;

int64_t NumberInFile(const std::string& path) {
  int64_t number = 0;
  return std::ifstream(path) >> number ? number : INT64_MAX;
}

// The machine's memory, or the least limit of the control groups that hold this process.
int64_t AllowedMemory() {
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool v1 = line.find(":memory:") != std::string::npos;
    if (!v1 && !line.starts_with("0::")) continue;
    for (std::string group = line.substr(line.find('/')) + "/."; !group.empty();) {
      group = ParentPath(group);
      bytes = std::min(bytes,
                       NumberInFile(v1 ? "/sys/fs/cgroup/memory" + group + "/memory.limit_in_bytes"
                                       : "/sys/fs/cgroup" + group + "/memory.max"));
    }
  }
  return bytes;
}

size_t AllowedCores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores)
                                                         : std::thread::hardware_concurrency();
}

int64_t SizeFlag(const char* flag, const std::string& text, int64_t otherwise) {
  if (text.empty()) return otherwise;
  const absl::StatusOr<int64_t> size = ParseSize(text);
  if (!size.ok()) throw CLI::ValidationError(flag, MessageOf(size.status()));
  return *size;
}

void SettleSizes(const std::string& memory, const std::string& cache, EngineOptions& engine) {
  engine.memory_bytes = SizeFlag("--memory or CHUNKFEED_MEMORY", memory,
                                 std::clamp(AllowedMemory() / 4, kLeastMemory, 16 * kGiB));
  engine.cache_bytes = SizeFlag("--cache or CHUNKFEED_CACHE", cache, engine.memory_bytes / 2);
  if (engine.memory_bytes < kLeastMemory) {
    throw CLI::ValidationError("--memory", "must be at least " + FormatSize(kLeastMemory));
  }
  if (engine.cache_bytes > engine.memory_bytes) {
    throw CLI::ValidationError(
        "--cache", "is a part of --memory, which is only " + FormatSize(engine.memory_bytes));
  }
}

void SettleAddresses(bool insecure, Flags& flags) {
  if (flags.listen.empty()) flags.listen = {"127.0.0.1:7411"};
  if (flags.private_socket >= 0) flags.listen.clear();
  for (const std::string& address : flags.listen) {
    if (address.find(':') == std::string::npos) {
      throw CLI::ValidationError("--listen", address + " is neither HOST:PORT nor unix:PATH");
    }
    if (insecure || IsLocalAddress(address)) continue;
    throw CLI::ValidationError("--listen",
                               "anyone who can reach " + address +
                                   " could read all the data; add --insecure to allow that");
  }
}

}  // namespace

std::variant<Flags, int> ParseFlags(int argc, char** argv) {
  Flags flags{.engine = {.threads = AllowedCores()}};
  std::string memory;
  std::string cache;
  std::string direct = "auto";
  bool insecure = false;
  CLI::App app("Serves shuffled batches of the Zarr, NumPy and Parquet data under a folder.",
               "chunkfeedd");
  app.set_version_flag("--version", CHUNKFEED_VERSION);
  app.add_option("--root", flags.root, "The folder to serve")->type_name("DIR")->required();
  app.add_option("--listen", flags.listen,
                 "HOST:PORT or unix:PATH; may be repeated [127.0.0.1:7411]")
      ->type_name("ADDRESS");
  app.add_option("--memory", memory, "Bound on all buffers [a quarter of the machine's, to 16GiB]")
      ->type_name("SIZE")
      ->envname("CHUNKFEED_MEMORY");
  app.add_option("--cache", cache, "The part that may keep chunks no epoch still needs [half]")
      ->type_name("SIZE")
      ->envname("CHUNKFEED_CACHE");
  app.add_option("--threads", flags.engine.threads, "Threads that decode [one for each core]")
      ->type_name("N")
      ->check(CLI::Range(1, 4096).description(""))
      ->envname("CHUNKFEED_THREADS");
  app.add_option("--io", flags.io, "How to read what is not in the page cache [auto]")
      ->type_name("")
      ->check(CLI::IsMember({"auto", "uring", "pread"}))
      ->envname("CHUNKFEED_IO");
  app.add_option("--direct", direct,
                 "Whether to read past the page cache [auto: if the data cannot stay there]")
      ->type_name("")
      ->check(CLI::IsMember({"auto", "on", "off"}))
      ->envname("CHUNKFEED_DIRECT");
  app.add_flag("--insecure", insecure, "Allow an address that other machines can reach");
  app.add_option("--private-socket", flags.private_socket)->group("");
  try {
    app.parse(argc, argv);
    SettleSizes(memory, cache, flags.engine);
    SettleAddresses(insecure, flags);
    // A shuffle finds less than a quarter of such data still cached.
    if (direct != "off")
      flags.engine.least_direct_bytes = direct == "on" ? 0 : AllowedMemory() / 2 * 3;
    flags.engine.first_epoch_to_keep_plain = flags.private_socket >= 0 ? 1 : 0;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  return flags;
}

}  // namespace chunkfeed::server
