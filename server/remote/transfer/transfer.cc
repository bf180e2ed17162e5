#include "server/remote/transfer/transfer.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/time/clock.h"
#include "common/size.h"
#include "common/text.h"
#include "server/remote/http/exchange.h"

namespace chunkfeed::server {
namespace {

// Without progress. It ends well inside a client's default timeout, so that the client learns the
// cause. The client then asks again for as long as its timeout allows.
constexpr double kMostSeconds = 20;
// The same for a host that takes no connection, so that a short timeout also gives the cause.
constexpr double kMostUnsentSeconds = 3;
constexpr double kMostSilentSeconds = 15;
// For a host that has never answered, which is more likely misspelt than down.
constexpr int kMostFirstTries = 3;
constexpr int kMostRedirects = 5;
constexpr size_t kMostAtOnce = 3;
constexpr size_t kMostErrorBytes = 16 * kKiB;

Clock::duration Seconds(double seconds) {
  return std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}

double Backoff(int failures) {
  thread_local std::minstd_rand random(std::random_device{}());
  const double most = std::min(std::ldexp(0.025, std::min(failures, 16)), 4.0);
  return std::uniform_real_distribution(most / 2, most)(random);
}

// Hugging Face gives it in `RateLimit`, as in "resolvers";r=0;t=120.
double RetryAfter(const HttpHead& head) {
  const std::string_view limit = head["ratelimit"];
  const std::string_view reset = limit.substr(std::min(limit.rfind(";t="), limit.size()));
  if (head.status == 429 && !reset.empty())
    return ParseNumber<uint32_t>(reset.substr(3)).value_or(0);
  return ParseNumber<uint32_t>(head["retry-after"]).value_or(0);
}

// All of it runs on one loop.
class Transfer final : public Exchange::Listener, public std::enable_shared_from_this<Transfer> {
 public:
  Transfer(Get get, std::shared_ptr<Receiver> receiver)
      : get_(std::move(get)),
        bucket_(*get_.place.bucket),
        receiver_(std::move(receiver)),
        reader_({get_.range, bucket_.service->has_suffix_ranges(), get_.is_metadata}, *receiver_) {}

  // From any thread.
  void Start() {
    bucket_.window.Enter(get_.priority, get_.is_metadata, [self = shared_from_this()] {
      self->loop_ = &self->bucket_.http.IdlestLoop();
      ++self->loop_->load;
      self->progressed_at_ = Clock::now();
      self->redirect_ = self->get_.caller->RedirectOf(self->get_.place.id());
      self->is_old_redirect_ = self->redirect_.has_value();
      self->Try();
    });
  }

 private:
  // From any thread.
  void Try() {
    bucket_.credentials->Get([self = shared_from_this()](CredentialCache::Result credential) {
      self->loop_->Post([self, credential = std::move(credential)] {
        if (!credential.ok()) return self->RetryOrFail(credential.status(), 0);
        self->credential_ = *credential;
        self->asked_ns_ = absl::GetCurrentTimeNanos();
        self->Send(/*new_connection=*/self->timed_out_);
        self->Watch();
      });
    });
  }

  void Send(bool new_connection) {
    const std::string range = reader_.NextRange();
    sent_ = redirect_ ? *redirect_
                      : bucket_.service->Request(get_.place.key, get_.query, range, *credential_);
    if (redirect_ && !range.empty()) sent_.headers = {{"range", range}};
    sent_.new_connection = new_connection;
    Count(&RequestCounters::requests);
    racing_.push_back(Exchange::Start(*loop_, bucket_.network, sent_, shared_from_this()));
  }

  // Delivery is in order, so one late reply stalls a stream. It sends the request again beside one
  // that has no answer yet, and cuts off a body that has stopped.
  void Watch() {
    const double late =
        bucket_.window.HedgeSeconds() * (get_.priority == Priority::kDemand ? 1 : 2);
    if (chosen_ != nullptr) {
      const double most =
          std::min(std::ldexp(std::max(8 * late, 1.0), std::min(failures_, 4)), kMostSilentSeconds);
      if (SecondsSince(heard_at_) > most) return TimeOut();
    } else if (SecondsSince(racing_.front()->started_at()) > kMostSilentSeconds) {
      return TimeOut();
    } else if (const Exchange& last = *racing_.back();
               last.SecondsSinceSent() > std::max(late, last.was_sent() ? 0.0 : 1.5) &&
               racing_.size() < kMostAtOnce && bucket_.window.TakeHedge()) {
      Count(&RequestCounters::retries);
      Send(/*new_connection=*/racing_.size() > 1);
    }
    const double waited = chosen_ != nullptr ? 0 : racing_.back()->SecondsSinceSent();
    watch_ = loop_->After(Seconds(std::min(waited < late ? late - waited : late / 2, 1.0)),
                          [self = shared_from_this()] { self->Watch(); });
  }

  void TimeOut() {
    timed_out_ = true;
    EndTry();
    RetryOrFail(Unavailable("{} stopped answering", Printable(sent_.url.authority)), 0);
  }

  // The first to answer is chosen, so only one ever writes to the receiver.
  bool OnHead(Exchange& exchange) override {
    for (Exchange* other : std::exchange(racing_, {&exchange})) {
      if (other != &exchange) other->Abandon();
    }
    chosen_ = &exchange;
    bucket_.has_answered = true;
    headed_at_ = heard_at_ = Clock::now();
    Count(&RequestCounters::latency_seconds, SecondsSince(exchange.started_at()));
    const int status = exchange.head().status;
    has_object_ = status == 200 || status == 206;
    error_body_.clear();
    if (status < 500 && status != 429 && get_.query.empty())
      bucket_.window.NoteReply(exchange.SecondsSinceSent());
    return (!has_object_ && status != 416) || GoOn(reader_.TakeHead(exchange.head(), asked_ns_));
  }

  bool OnBody(Exchange& /*exchange*/, Bytes bytes) override {
    heard_at_ = Clock::now();
    if (!has_object_) return (error_body_ += AsText(bytes)).size() < kMostErrorBytes;
    Count(&RequestCounters::bytes_received, std::ssize(bytes));
    return GoOn(reader_.TakeBody(bytes));
  }

  bool GoOn(const absl::StatusOr<bool>& wanted) {
    refusal_ = wanted.status();
    return wanted.value_or(false);
  }

  void OnEnd(Exchange& exchange, absl::Status status) override {
    racing_.erase(std::ranges::find(racing_, &exchange));
    const bool was_chosen = &exchange == chosen_;
    if (!was_chosen && !racing_.empty()) return;
    EndTry();
    const HttpHead& head = exchange.head();
    if (!was_chosen)
      return RetryOrFail(status, 0, exchange.was_sent() ? kMostSeconds : kMostUnsentSeconds);
    Count(&RequestCounters::transfer_seconds, SecondsSince(headed_at_));
    if (!has_object_ && head.status == 404 && absl::IsUnavailable(status))
      return RetryOrFail(status, 0);
    if (!has_object_ && head.status != 416) return OnRefused(head);
    if (refusal_.ok() && status.ok()) refusal_ = reader_.TakeEnd();
    if (!refusal_.ok() || reader_.done()) return Finish(refusal_);
    if (absl::IsUnavailable(status)) return RetryOrFail(status, 0);
    // The reply has only told the size, or had less than was asked for.
    NoteProgress() ? Try() : RetryOrFail(Unavailable("the server sent too few bytes"), 0);
  }

  void OnRefused(const HttpHead& head) {
    const ServiceError error = ServiceError::Parse(error_body_);
    if (!redirect_ && bucket_.service->Relocate(sent_, head, error) &&
        ++redirects_ <= kMostRedirects)
      return Try();
    if (head.status / 100 == 3 && !head["location"].empty()) return Redirect(head);
    // An address that was signed may have expired.
    if (std::exchange(is_old_redirect_, false) && head.status / 100 == 4) {
      redirect_.reset();
      return Try();
    }
    if (head.status == 429 || head.status == 503) {
      bucket_.window.NoteThrottled();
      Count(&RequestCounters::throttled);
    }
    const absl::Status status = ErrorOf(bucket_, *credential_, head.status, error);
    // Credentials may have been revoked or replaced before their time.
    if (absl::IsFailedPrecondition(status) && !credential_->source.empty() &&
        !std::exchange(has_doubted_, true)) {
      bucket_.credentials->Doubt(*credential_);
      return Try();
    }
    RetryOrFail(status, RetryAfter(head));
  }

  void Redirect(const HttpHead& head) {
    if (++redirects_ > kMostRedirects)
      return Finish(Unusable("the server redirects over {} times", kMostRedirects));
    absl::StatusOr<HttpRequest> next =
        FollowRedirect(bucket_, sent_.url, std::string(head["location"]));
    if (!next.ok()) return Finish(next.status());
    redirect_ = *std::move(next);
    if (get_.query.empty()) get_.caller->NoteRedirect(get_.place.id(), *redirect_);
    Try();
  }

  bool NoteProgress() {
    if (std::exchange(progress_, reader_.progress()) == reader_.progress()) return false;
    progressed_at_ = Clock::now();
    failures_ = 0;
    return true;
  }

  void RetryOrFail(const absl::Status& status, double least_wait,
                   double most_seconds = kMostSeconds) {
    if (!absl::IsUnavailable(status)) return Finish(status);
    NoteProgress();
    ++failures_;
    // Or hundreds that wait behind a narrow window would each take that long.
    if (SecondsSince(progressed_at_) >= most_seconds) bucket_.is_down = true;
    const bool has_time = !bucket_.is_down;
    if (!bucket_.has_answered && (failures_ >= kMostFirstTries || !has_time))
      return Finish(Unusable("{}", MessageOf(status)));
    if (!has_time) return Finish(Unavailable("{}, in {} tries", MessageOf(status), failures_));
    Count(&RequestCounters::retries);
    loop_->After(Seconds(std::clamp(least_wait, Backoff(failures_), kMostSeconds)),
                 [self = shared_from_this()] { self->Try(); });
  }

  void EndTry() {
    loop_->Cancel(watch_);
    chosen_ = nullptr;
    for (Exchange* exchange : std::exchange(racing_, {})) exchange->Cancel();
  }

  void Finish(absl::Status status) {
    if (status.ok()) bucket_.is_down = false;
    --loop_->load;
    bucket_.window.Leave();
    receiver_->End(std::move(status));
  }

  template <typename T>
  void Count(std::atomic<T> RequestCounters::* counter, std::type_identity_t<T> amount = 1) const {
    get_.caller->Count(bucket_.totals, counter, amount);
  }

  const Get get_;
  Bucket& bucket_;
  EventLoop* loop_ = nullptr;  // once it is in the window
  const std::shared_ptr<Receiver> receiver_;
  BodyReader reader_;

  int64_t progress_ = 0;
  Clock::time_point progressed_at_;
  int failures_ = 0;  // since then
  bool timed_out_ = false;
  bool has_doubted_ = false;
  int redirects_ = 0;
  std::optional<HttpRequest> redirect_;
  bool is_old_redirect_ = false;

  // Of the present try.
  std::shared_ptr<const Credential> credential_;
  HttpRequest sent_;
  int64_t asked_ns_ = 0;
  absl::InlinedVector<Exchange*, kMostAtOnce> racing_;
  const Exchange* chosen_ = nullptr;
  EventLoop::Timer watch_;
  Clock::time_point headed_at_;
  Clock::time_point heard_at_;
  bool has_object_ = false;
  std::string error_body_;
  absl::Status refusal_;  // the reader's
};

}  // namespace

void StartTransfer(Get get, std::shared_ptr<Receiver> receiver) {
  std::make_shared<Transfer>(std::move(get), std::move(receiver))->Start();
}

}  // namespace chunkfeed::server
