#include "server/runtime/resource_limits.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <thread>

#include "common/shape.h"
#include "fmt/format.h"

namespace chunkfeed::server {
namespace {

// The folders of this process's group and those above it, in either version of control groups.
std::vector<std::string> GroupFolders(const std::string& controller) {
  std::vector<std::string> folders;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool v1 = line.find(":" + controller + ":") != std::string::npos ||
                    line.find(":" + controller + ",") != std::string::npos;
    if (!v1 && !line.starts_with("0::")) continue;
    for (std::string group = line.substr(line.find('/')) + "/."; !group.empty();) {
      group.resize(group.rfind('/'));
      folders.push_back(fmt::format("/sys/fs/cgroup/{}{}/", v1 ? controller : "", group));
    }
  }
  return folders;
}

}  // namespace

int64_t AllowedMemory() {
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const std::string& folder : GroupFolders("memory")) {
    for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
      if (int64_t limit = 0; std::ifstream(folder + file) >> limit) bytes = std::min(bytes, limit);
    }
  }
  return bytes;
}

void UseAllCoresOfJob() {
  // The kernel reduces the mask to the control group's cpuset.
  cpu_set_t all;
  std::memset(&all, 0xff, sizeof all);
  sched_setaffinity(0, sizeof all, &all);
}

size_t AllowedCores() {
  cpu_set_t set;
  int64_t cores = sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set)
                                                              : std::thread::hardware_concurrency();
  for (const std::string& folder : GroupFolders("cpu")) {
    int64_t quota = 0;
    int64_t period = 0;
    if (!(std::ifstream(folder + "cpu.max") >> quota >> period)) {
      std::ifstream(folder + "cpu.cfs_quota_us") >> quota;
      std::ifstream(folder + "cpu.cfs_period_us") >> period;
    }
    if (quota > 0 && period > 0) cores = std::min(cores, CeilDiv(quota, period));
  }
  return cores;
}

}  // namespace chunkfeed::server
