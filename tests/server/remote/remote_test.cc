// What no server on loopback can show. tests/buckets has the rest.
#include <gmock/gmock.h>

#include "server/remote/http/exchange.h"
#include "server/remote/services/service.h"
#include "server/remote/transfer/object_state.h"
#include "server/remote/transfer/request_window.h"
#include "tests/support/files.h"

namespace chunkfeed::server {
namespace {

const Settings kNoFiles = {.environment = {{"HOME", "/nonexistent"}}};

std::string UrlOf(const Service& service) {
  return service.Request("a b/c", {}, "", {}).url.Whole();
}

TEST(Services, KnowTheCloudsOwnAddresses) {
  using test::Must;
  EXPECT_EQ(UrlOf(*Must(NewS3("era5", kNoFiles))),
            "https://era5.s3.us-east-1.amazonaws.com/a%20b/c");
  EXPECT_EQ(UrlOf(*Must(NewS3("a.b", kNoFiles))), "https://s3.us-east-1.amazonaws.com/a.b/a%20b/c");
  EXPECT_EQ(UrlOf(*Must(NewGoogleStorage("era5", {}))),
            "https://storage.googleapis.com/era5/a%20b/c");
  EXPECT_EQ(UrlOf(*Must(NewAzureBlobs("era5", {.account_name = "me"}))),
            "https://me.blob.core.windows.net/era5/a%20b/c");
  for (const char* name : {"a@b", "a:1", "..", "a?"})
    EXPECT_FALSE(NewS3(name, kNoFiles).ok()) << name;
  const Settings other = {
      .account_name = "me",
      .environment = {{"AZURE_STORAGE_CONNECTION_STRING",
                       "BlobEndpoint=https://you.blob.test/;SharedAccessSignature=s"}}};
  EXPECT_EQ(UrlOf(*Must(NewAzureBlobs("era5", other))),
            "https://me.blob.core.windows.net/era5/a%20b/c");
  EXPECT_FALSE(NewAzureBlobs("era5", {.account_name = "other.test/"}).ok());
}

TEST(Services, AnAnonymousClientFollowsABucketToItsRegionAndNowhereElse) {
  const std::unique_ptr<Service> s3 = test::Must(NewS3("era5", kNoFiles));
  const HttpRequest first = s3->Request("k", {}, "", {});
  const auto moved_to = [](const char* region) {
    return HttpHead{301, {{"x-amz-bucket-region", region}}};
  };
  EXPECT_FALSE(s3->Relocate(first, moved_to("other.test/"), {}));
  EXPECT_FALSE(s3->Relocate(first, moved_to("us-east-1"), {}));
  EXPECT_TRUE(s3->Relocate(first, moved_to("eu-west-1"), {}));
  EXPECT_TRUE(s3->Relocate(first, moved_to("eu-west-1"), {})) << "for another that was under way";
  EXPECT_EQ(UrlOf(*s3), "https://era5.s3.eu-west-1.amazonaws.com/a%20b/c");
}

TEST(Exchange, TellsPublicAddressesFromOthers) {
  for (const char* address : {"8.8.8.8", "172.32.0.1", "100.128.0.1", "2600::1"})
    EXPECT_TRUE(IsPublicAddress(address)) << address;
  for (const char* address :
       {"127.0.0.2", "10.1.2.3", "172.31.0.1", "192.168.0.1", "169.254.1.1", "100.64.0.1",
        "0.0.0.0", "::1", "::ffff:10.0.0.1", "fd00::1", "fe80::1", ""})
    EXPECT_FALSE(IsPublicAddress(address)) << address;
}

TEST(ObjectState, IsNewerOnlyBeyondDoubtWhateverTheServersClock) {
  constexpr int64_t kSecond = 1'000'000'000;
  for (const int64_t now_s : {1000, 2'000'000'000}) {
    const auto written = [&](int64_t ago_s) {
      return ObjectState{.modified_s = now_s - ago_s, .date_s = now_s, .asked_ns = 500 * kSecond};
    };
    EXPECT_TRUE(written(8).IsNewerThan(490 * kSecond));
    EXPECT_FALSE(written(10).IsNewerThan(490 * kSecond));
    EXPECT_FALSE(written(-100).IsNewerThan(490 * kSecond));
    EXPECT_FALSE(written(0).IsNewerThan(INT64_MAX));
  }
}

// How many are under way after so many replies, if there are always more to send.
int64_t SettledSize(const std::function<void(RequestWindow&, int64_t under_way)>& reply) {
  RequestWindow window(300);
  int64_t under_way = 0;
  for (int i = 0; i < 30'000; ++i) window.Enter(Priority::kDemand, false, [&] { ++under_way; });
  for (int i = 0; i < 20'000; ++i) {
    reply(window, under_way--);
    window.Leave();
  }
  return under_way;
}

TEST(RequestWindow, GrowsUntilTheServerOrTheLatencyObjects) {
  EXPECT_EQ(SettledSize([](RequestWindow& window, int64_t) { window.NoteReply(0.03); }), 300);
  EXPECT_NEAR(SettledSize([](RequestWindow& window, int64_t under_way) {
                under_way > 100 ? window.NoteThrottled() : window.NoteReply(0.03);
              }),
              100, 5);
  EXPECT_EQ(SettledSize([replies = 0](RequestWindow& window, int64_t) mutable {
              ++replies % 100 == 50 ? window.NoteThrottled() : window.NoteReply(0.03);
            }),
            300);
  EXPECT_LT(SettledSize([](RequestWindow& window, int64_t under_way) {
              window.NoteReply(0.002 * static_cast<double>(under_way));
            }),
            200);
}

TEST(RequestWindow, LetsMetadataGoFirst) {
  RequestWindow window(1);
  std::string order;
  for (const char name : std::string("abXcY"))
    window.Enter(Priority::kDemand, name < 'a', [&order, name] { order += name; });
  for (int i = 0; i < 5; ++i) window.Leave();
  EXPECT_EQ(order, "aXYbc");
}

}  // namespace
}  // namespace chunkfeed::server
