// chunkfeedd

#include <fcntl.h>
#include <malloc.h>
#include <sys/resource.h>

#include <csignal>
#include <filesystem>

#include "absl/synchronization/mutex.h"
#include "chunkfeed/v1/feed.pb.h"
#include "common/text.h"
#include "server/service/main/flags.h"
#include "server/service/main/metrics.h"
#include "server/service/main/private_clients.h"
#include "server/service/process/notifier.h"

namespace chunkfeed::server {
namespace {

// A read on a dead mount never ends, and nor does gRPC's write to a frozen client. Neither must
// keep the daemon alive, and it has nothing to save.
void LimitShutdown() {
  std::signal(SIGALRM, [](int) { _exit(0); });
  alarm(1);
}

void PrepareProcess(int workers) {
  // Blosc allocates its blocks on every call, which must not mean fresh pages every time.
  mallopt(M_MMAP_THRESHOLD, 8 * kMiB);
  mallopt(M_TRIM_THRESHOLD, 16 * kMiB);
  // Each arena keeps freed memory outside --memory, and streams' threads would open eight a core.
  mallopt(M_ARENA_MAX, workers + 2);
  // Debian's Abseil leaves this check on, and it takes one global lock for each of gRPC's own.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  std::signal(SIGPIPE, SIG_IGN);
  // gRPC's default resolver would miss a --listen name that only NSS knows. No thread runs yet.
  setenv("GRPC_DNS_RESOLVER", "native", 0);  // NOLINT(concurrency-mt-unsafe)
}

// Returns the limit, which it has raised as far as it may.
int64_t AllowMostDescriptors() {
  rlimit files = {};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  if (setrlimit(RLIMIT_NOFILE, &files) != 0) getrlimit(RLIMIT_NOFILE, &files);
  return static_cast<int64_t>(std::min<rlim_t>(files.rlim_cur, INT32_MAX));
}

// close_range needs Linux 5.9 and glibc 2.34.
void CloseDescriptorsAbove(int fd) {
  std::vector<int> open;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", ignored))
    open.push_back(ParseNumber<int>(entry.path().filename().string()).value_or(-1));
  for (const int each : open) {
    if (each > fd) close(each);
  }
}

// A private daemon is nobody's child, and outlasts the signals that ask a job to save
// its state and stop. It ends with its clients.
absl::Status Detach(int keep_fd) {
  const pid_t child = fork();
  if (child < 0) return Within("cannot fork", SystemError(errno));
  if (child > 0) _exit(0);
  CloseDescriptorsAbove(keep_fd);
  for (const int signal : {SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2}) std::signal(signal, SIG_IGN);
  return chdir("/") == 0 ? absl::OkStatus() : SystemError(errno);
}

// Whoever reads the first client's output must see it end when that client does.
void CloseOutput() {
  const Descriptor null(open("/dev/null", O_RDWR));
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(null.get(), fd);
}

// Null for pread.
absl::StatusOr<std::unique_ptr<Disk>> ChooseDisk(const std::string& io, size_t workers) {
  if (io == "pread") return nullptr;
  absl::StatusOr<std::unique_ptr<Disk>> uring = NewUringDisk(workers);
  if (uring.ok() || io == "uring") return uring;
  Log(Level::kWarning, "reading with a pread pool, since " + MessageOf(uring.status()));
  return nullptr;
}

// Keeps systemd's watchdog quiet for as long as the daemon has a heartbeat.
void AwaitSignal(const sigset_t& stop, const Notifier& notifier, const Daemon& daemon) {
  const int64_t period_us = notifier.watchdog_period().value_or(std::chrono::hours(1)).count();
  const timespec period = {period_us / 1'000'000, period_us % 1'000'000 * 1000};
  for (int64_t last = -1; sigtimedwait(&stop, nullptr, &period) < 0;) {
    const int64_t heartbeat = daemon.Heartbeat();
    if (std::exchange(last, heartbeat) != heartbeat && notifier.watchdog_period())
      notifier.Send("WATCHDOG=1");
  }
}

// It may yet be mounted, so this is no error.
void WarnOfBareRoot(const Root& root, Backend& backend) {
  const absl::StatusOr<std::unique_ptr<Storage>> storage = backend.storages().Open({});
  if (storage.ok() && !(*storage)->Warning().empty()) Log(Level::kWarning, (*storage)->Warning());
  if (root.path.starts_with("http://") || root.path.starts_with("https://"))
    return;  // it cannot list
  const auto entries = storage.ok() ? (*storage)->List("", 1) : storage.status();
  if (!entries.ok() || entries->empty())
    Log(Level::kWarning, fmt::format("--root {}: {}", root.path,
                                     entries.ok() ? "it is empty" : MessageOf(entries.status())));
}

absl::Status ServeUntil(const sigset_t& stop, const Flags& flags, Backend& backend,
                        const Daemon& daemon) {
  std::unique_ptr<Metrics> metrics;
  if (!flags.metrics.empty()) {
    CF_ASSIGN_OR_RETURN(metrics,
                        Metrics::Start(flags.metrics, [&daemon] { return daemon.Status(); }));
    Log(Level::kInfo, fmt::format("metrics at http://{}/metrics", metrics->address()));
  }
  Log(Level::kInfo,
      fmt::format("serving {} with {}, {} threads and {} of memory ({} for the cache)",
                  flags.root.path, daemon.Status().reader(), flags.engine.limits.threads,
                  FormatSize(flags.engine.limits.memory_bytes),
                  FormatSize(flags.engine.limits.cache_bytes)));
  WarnOfBareRoot(flags.root, backend);
  const auto state = [](const std::string& file) { return file.empty() ? "off" : "on"; };
  Log(Level::kInfo, fmt::format("TLS is {}, client certificates are {} and tokens are {}",
                                state(flags.daemon.tls_cert), state(flags.daemon.tls_client_ca),
                                state(flags.daemon.token_file)));
  for (const std::string& address : daemon.addresses())
    Log(Level::kInfo, "listening on " + address);
  const Notifier notifier;
  notifier.Send("READY=1\nSTATUS=Listening on " + Printable(Listed(daemon.addresses())));
  AwaitSignal(stop, notifier, daemon);
  LimitShutdown();
  notifier.Send("STOPPING=1");
  Log(Level::kInfo, "stopping");
  return absl::OkStatus();
}

absl::Status Run(const Flags& flags) {
  const bool is_private = flags.private_socket >= 0;
  sigset_t stop;
  sigemptyset(&stop);
  sigaddset(&stop, SIGINT);
  sigaddset(&stop, SIGTERM);
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) sigaddset(&stop, SIGHUP);  // or nohup started it
  // Before any thread starts.
  if (is_private) {
    CF_RETURN_IF_ERROR(Detach(flags.private_socket));
  } else {
    pthread_sigmask(SIG_BLOCK, &stop, nullptr);
  }

  // A ring takes two descriptors, and an open file may too. Sockets and metadata get what rings,
  // files and folders leave.
  const int64_t descriptors = AllowMostDescriptors();
  CF_ASSIGN_OR_RETURN(
      std::unique_ptr<Disk> disk,
      ChooseDisk(flags.io, std::min<int64_t>(flags.engine.limits.threads, descriptors / 32)));
  EngineOptions options = flags.engine;
  options.limits.open_files = std::min(options.limits.open_files, descriptors / 5);
  options.limits.requests = std::min(options.limits.requests, descriptors / 5);
  Backend backend(flags.root, options, std::move(disk), std::min<int64_t>(descriptors / 4, 16'384));
  CF_RETURN_IF_ERROR(backend.storages().Open({}).status());
  CF_ASSIGN_OR_RETURN(const std::unique_ptr<Daemon> daemon, Daemon::Start(backend, flags.daemon));
  if (is_private) {
    CloseOutput();
    ServePrivateClients(Descriptor(flags.private_socket), *daemon);
    LimitShutdown();
  } else {
    CF_RETURN_IF_ERROR(ServeUntil(stop, flags, backend, *daemon));
  }

  return absl::OkStatus();
}

// The threads that the daemon starts with are not optional.
absl::Status RunIfThreadsStart(const Flags& flags) {
  try {
    return Run(flags);
  } catch (const std::system_error& error) {
    return Unavailable("cannot start a thread: {}", error.what());
  }
}

}  // namespace
}  // namespace chunkfeed::server

int main(int argc, char** argv) {
  namespace server = chunkfeed::server;
  const std::variant<server::Flags, int> parsed = server::ParseFlags(argc, argv);
  const auto* flags = std::get_if<server::Flags>(&parsed);
  if (flags == nullptr) return *std::get_if<int>(&parsed);
  server::StartLog(flags->log);
  server::PrepareProcess(flags->engine.limits.threads);
  const absl::Status status = server::RunIfThreadsStart(*flags);
  status.ok() ? server::Log(server::Level::kInfo, "stopped")
              : server::Log(server::Level::kError, chunkfeed::MessageOf(status));
  return status.ok() ? 0 : 1;
}
