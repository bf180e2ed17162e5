// Preloaded into a daemon, it times how long each mutex is held. At the exit it prints the most for
// any one, and the process's CPU time. No number of cores can do the work in less than the first.

#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <ctime>

namespace {

using Clock = std::chrono::steady_clock;

// By a hash of the address. Mutexes that collide are added up.
std::array<std::atomic<int64_t>, 65'521> held_ns;

struct Hold {
  const void* mutex;
  Clock::time_point since;
};
[[gnu::tls_model("initial-exec")]] thread_local std::array<Hold, 16> holds;

Hold* Find(const void* mutex) { return std::ranges::find(holds, mutex, &Hold::mutex); }

int Begin(const void* mutex, int result) {
  if (Hold* hold = Find(nullptr); result == 0 && hold != holds.end()) *hold = {mutex, Clock::now()};
  return result;
}

void End(const void* mutex) {
  Hold* hold = Find(mutex);
  if (hold == holds.end()) return;
  held_ns[reinterpret_cast<uintptr_t>(mutex) % held_ns.size()] +=
      (Clock::now() - hold->since).count();
  hold->mutex = nullptr;
}

template <auto kFunction>
auto Real(const char* name) {
  static const auto kReal = reinterpret_cast<decltype(kFunction)>(dlsym(RTLD_NEXT, name));
  return kReal;
}

[[gnu::destructor]] void Report() {
  const int64_t most = *std::ranges::max_element(held_ns);
  std::fprintf(stderr, "held %f of %f\n", static_cast<double>(most) / 1e9,
               static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
  return Begin(mutex, Real<pthread_mutex_lock>(__func__)(mutex));
}

int pthread_mutex_unlock(pthread_mutex_t* mutex) noexcept {
  End(mutex);
  return Real<pthread_mutex_unlock>(__func__)(mutex);
}

int pthread_cond_wait(pthread_cond_t* condition, pthread_mutex_t* mutex) {
  End(mutex);
  return Begin(mutex, Real<pthread_cond_wait>(__func__)(condition, mutex));
}

// A wait that may time out is not followed, which leaves out the little that is done after it.
int pthread_cond_timedwait(pthread_cond_t* condition, pthread_mutex_t* mutex,
                           const timespec* time) {
  End(mutex);
  return Real<pthread_cond_timedwait>(__func__)(condition, mutex, time);
}

int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                           const timespec* time) {
  End(mutex);
  return Real<pthread_cond_clockwait>(__func__)(condition, mutex, clock, time);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
