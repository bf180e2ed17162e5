#include "server/remote/http/event_loop.h"

#include <curl/curl.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

namespace chunkfeed::server {
namespace {

// NOLINTNEXTLINE(google-runtime-int): curl's signature
int SetDue(CURLM* /*multi*/, long milliseconds, void* due) {
  *static_cast<Clock::time_point*>(due) =
      milliseconds < 0 ? Clock::time_point::max()
                       : Clock::now() + std::chrono::milliseconds(milliseconds);
  return 0;
}

}  // namespace

absl::StatusOr<std::unique_ptr<EventLoop>> EventLoop::Start(int64_t idle_connections) {
  static const CURLcode kStarted = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (kStarted != CURLE_OK) return Unusable("cannot start curl: {}", curl_easy_strerror(kStarted));
  std::unique_ptr<EventLoop> loop(new EventLoop());
  loop->epoll_ = Descriptor(epoll_create1(EPOLL_CLOEXEC));
  loop->wake_ = Descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  loop->multi_ = curl_multi_init();
  // So that each new connection resumes a TLS session, and checks no certificate again.
  loop->share_ = curl_share_init();
  curl_share_setopt(loop->share_, CURLSHOPT_SHARE, CURL_LOCK_DATA_SSL_SESSION);
  epoll_event event = {.events = EPOLLIN, .data = {.fd = loop->wake_.get()}};
  if (epoll_ctl(loop->epoll_.get(), EPOLL_CTL_ADD, loop->wake_.get(), &event) != 0)
    return Within("cannot start an HTTP thread", SystemError(errno));
  curl_multi_setopt(loop->multi_, CURLMOPT_SOCKETFUNCTION, WatchSocket);
  curl_multi_setopt(loop->multi_, CURLMOPT_SOCKETDATA, loop.get());
  curl_multi_setopt(loop->multi_, CURLMOPT_TIMERFUNCTION, SetDue);
  curl_multi_setopt(loop->multi_, CURLMOPT_TIMERDATA, &loop->curl_due_);
  loop->spare_connections = idle_connections / 4;
  curl_multi_setopt(loop->multi_, CURLMOPT_MAXCONNECTS, idle_connections + loop->spare_connections);
  curl_multi_setopt(loop->multi_, CURLMOPT_PIPELINING, int64_t{CURLPIPE_NOTHING});
  try {
    loop->thread_ = std::thread(&EventLoop::Run, loop.get());
  } catch (const std::system_error& error) {
    return Unavailable("cannot start an HTTP thread: {}", error.what());
  }
  return loop;
}

EventLoop::~EventLoop() {
  Stop();
  while (!running_.empty()) Remove(running_.begin()->first);
  for (Handle handle : spare_) curl_easy_cleanup(handle);
  curl_multi_cleanup(multi_);
  curl_share_cleanup(share_);
}

void EventLoop::Post(Task task) {
  bool was_empty = false;
  {
    const MutexLock lock(mutex_);
    was_empty = posted_.empty();
    posted_.push_back(std::move(task));
  }
  if (was_empty) eventfd_write(wake_.get(), 1);
}

void EventLoop::Stop() {
  stopping_ = true;
  eventfd_write(wake_.get(), 1);
  if (thread_.joinable()) thread_.join();
}

EventLoop::Timer EventLoop::After(Clock::duration delay, Task task) {
  return timers_.emplace(Timer(Clock::now() + delay, ++timers_made_), std::move(task)).first->first;
}

EventLoop::Handle EventLoop::NewHandle() {
  if (spare_.empty()) {
    spare_.push_back(curl_easy_init());
    curl_easy_setopt(spare_.back(), CURLOPT_SHARE, share_);
  }
  Handle handle = spare_.back();
  spare_.pop_back();
  return handle;
}

void EventLoop::Add(Handle handle, Ended ended) {
  running_[handle] = {std::move(ended)};
  curl_multi_add_handle(multi_, handle);
}

void EventLoop::Remove(Handle handle) {
  curl_multi_remove_handle(multi_, handle);
  Recycle(handle);
  running_.extract(handle);  // not erase, since a destructor may come back here
}

void EventLoop::Recycle(Handle handle) {
  curl_easy_reset(handle);
  spare_.push_back(handle);
}

void EventLoop::ReadAgain(Handle handle) {
  if (unread_.empty() || unread_.back() != handle) unread_.push_back(handle);
}

int EventLoop::WatchSocket(Handle handle, int socket, int what, void* loop, void* /*own*/) {
  EventLoop& self = *static_cast<EventLoop*>(loop);
  if (const auto found = self.running_.find(handle);
      found != self.running_.end() && what != CURL_POLL_REMOVE)
    found->second.socket = socket;
  const int fd = self.epoll_.get();
  epoll_event event = {.events = ((what & CURL_POLL_IN) != 0 ? EPOLLIN : 0U) |
                                 ((what & CURL_POLL_OUT) != 0 ? EPOLLOUT : 0U),
                       .data = {.fd = socket}};
  if (what == CURL_POLL_REMOVE) {
    epoll_ctl(fd, EPOLL_CTL_DEL, socket, nullptr);
  } else if (epoll_ctl(fd, EPOLL_CTL_ADD, socket, &event) != 0) {
    epoll_ctl(fd, EPOLL_CTL_MOD, socket, &event);
  }
  return 0;
}

void EventLoop::Run() {
  pthread_setname_np(pthread_self(), "cf-http");
  std::array<epoll_event, 512> events = {};
  while (!stopping_) {
    const int count = epoll_wait(epoll_.get(), events.data(), events.size(), MillisecondsToWait());
    for (int i = 0; i < count; ++i) {
      const uint32_t ready = events[i].events;
      if (events[i].data.fd == wake_.get()) {
        RunPosted();
        continue;
      }
      Act(events[i].data.fd, ((ready & (EPOLLIN | EPOLLHUP)) != 0 ? CURL_CSELECT_IN : 0) |
                                 ((ready & EPOLLOUT) != 0 ? CURL_CSELECT_OUT : 0) |
                                 ((ready & EPOLLERR) != 0 ? CURL_CSELECT_ERR : 0));
    }
    if (curl_due_ <= Clock::now()) {
      curl_due_ = Clock::time_point::max();
      Act(CURL_SOCKET_TIMEOUT, 0);
    }
    RunTimers();
  }
}

void EventLoop::Act(int socket, int events) {
  int running = 0;
  curl_multi_socket_action(multi_, socket, events, &running);
  // A server that sends faster than this thread decrypts must not keep it from the other sockets.
  constexpr int kMostReadsInARow = 256;
  for (int reads = 0; !unread_.empty(); ++reads) {
    const int again = running_.at(unread_.back()).socket;
    unread_.pop_back();
    if (again < 0) continue;
    if (reads < kMostReadsInARow) {
      curl_multi_socket_action(multi_, again, CURL_CSELECT_IN, &running);
    } else {
      After({}, [this, again] { Act(again, CURL_CSELECT_IN); });
    }
  }
  EndFinished();
}

void EventLoop::EndFinished() {
  int left = 0;
  while (const CURLMsg* message = curl_multi_info_read(multi_, &left)) {
    Handle handle = message->easy_handle;
    const CURLcode code = message->data.result;
    curl_multi_remove_handle(multi_, handle);
    running_.extract(handle).mapped().ended(code);
    Recycle(handle);
  }
}

void EventLoop::RunPosted() {
  eventfd_t ignored = 0;
  eventfd_read(wake_.get(), &ignored);
  std::vector<Task> tasks;
  {
    const MutexLock lock(mutex_);
    tasks.swap(posted_);
  }
  for (Task& task : tasks) std::exchange(task, nullptr)();
}

void EventLoop::RunTimers() {
  const Clock::time_point now = Clock::now();
  while (!timers_.empty() && timers_.begin()->first.first <= now)
    timers_.extract(timers_.begin()).mapped()();
}

int EventLoop::MillisecondsToWait() const {
  const Clock::time_point due =
      timers_.empty() ? curl_due_ : std::min(curl_due_, timers_.begin()->first.first);
  if (due == Clock::time_point::max()) return -1;
  const int64_t left = std::chrono::ceil<std::chrono::milliseconds>(due - Clock::now()).count();
  return static_cast<int>(std::clamp<int64_t>(left, 0, 60'000));
}

}  // namespace chunkfeed::server
