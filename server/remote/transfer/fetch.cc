#include "server/remote/transfer/fetch.h"

#include <cstring>
#include <future>
#include <utility>

namespace chunkfeed::server {
namespace {

class MemoryReceiver final : public Receiver {
 public:
  MemoryReceiver(MemoryPool& memory, FetchDone done) : memory_(memory), done_(std::move(done)) {}

  absl::Status Begin(const ObjectState& state, ByteRange part) override {
    CF_ASSIGN_OR_RETURN(fetched_, NewFetched(memory_, state, part));
    return absl::OkStatus();
  }
  void Take(int64_t offset, Bytes bytes) override {
    std::memcpy(&fetched_->bytes()[offset - fetched_->part.offset], bytes.data(), bytes.size());
  }
  void End(absl::Status status) override {
    std::exchange(done_, nullptr)(status.ok() ? FetchResult(std::move(fetched_)) : status);
  }

 private:
  MemoryPool& memory_;
  FetchDone done_;
  std::shared_ptr<const Fetched> fetched_;
};

// A listing may be cut short under status 200.
void FetchPage(const Get& get, int tries,
               absl::AnyInvocable<void(absl::StatusOr<FetchedPage>)> done) {
  Fetch(get, [get, tries, done = std::move(done)](const FetchResult& fetched) mutable {
    if (!fetched.ok()) return done(fetched.status());
    absl::StatusOr<ListPage> page =
        get.place.bucket->service->ParseListing(AsText((*fetched)->bytes()));
    if (page.ok()) return done(FetchedPage{*std::move(page), (*fetched)->state});
    tries > 1 ? FetchPage(get, tries - 1, std::move(done))
              : done(Unusable("{}", MessageOf(page.status())));
  });
}

}  // namespace

FetchResult NewFetched(MemoryPool& memory, const ObjectState& state, ByteRange part) {
  CF_ASSIGN_OR_RETURN(Buffer buffer, memory.TakeNow(part.bytes));
  return std::make_shared<const Fetched>(Fetched{state, part, std::move(buffer)});
}

void Fetch(Get get, FetchDone done) {
  auto receiver = std::make_shared<MemoryReceiver>(get.place.bucket->memory, std::move(done));
  StartTransfer(std::move(get), std::move(receiver));
}

FetchResult FetchBlocking(Get get) {
  std::promise<FetchResult> promise;
  std::future<FetchResult> result = promise.get_future();
  Fetch(std::move(get), [promise = std::move(promise)](FetchResult fetched) mutable {
    promise.set_value(std::move(fetched));
  });
  return result.get();
}

void FetchListing(const std::shared_ptr<Bucket>& bucket, std::shared_ptr<Caller> caller,
                  const ListRequest& request,
                  absl::AnyInvocable<void(absl::StatusOr<FetchedPage>)> done) {
  Query query = bucket->service->QueryFor(request);
  if (query.empty()) {
    return done(Forbidden(
        "HTTP cannot list a folder; give its files as a list or, for a Zarr group, name the fields "
        "or consolidate its metadata"));
  }
  FetchPage(
      {{bucket}, std::move(caller), {}, Priority::kDemand, /*is_metadata=*/true, std::move(query)},
      /*tries=*/3, std::move(done));
}

}  // namespace chunkfeed::server
