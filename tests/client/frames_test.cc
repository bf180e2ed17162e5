// The receiver against a daemon that sends what it likes.

#include <gmock/gmock.h>

#include <array>
#include <atomic>
#include <thread>
#include "client/cpp/stream/receiver.h"
#include "tests/support/files.h"

namespace chunkfeed::client {
namespace {

using testing::HasSubstr;

struct Sent {
  int array;
  int64_t row;
  int64_t offset;
  int64_t length;
  std::string payload;
  std::vector<int64_t> rows;
};

// Three samples of four letters, in batches of two.
v1::Schema Letters() {
  v1::Schema schema;
  for (const char* dtype : {"int32", "int64", "bool"}) schema.add_arrays()->set_dtype(dtype);
  return schema;
}

class ScriptedCall final : public Call {
 public:
  explicit ScriptedCall(std::vector<Sent> frames) : frames_(std::move(frames)) {}

  absl::StatusOr<Message*> Read(int64_t batches_received) override {
    message_ = {};
    if (batches_received < 0) {
      *message_.head.mutable_header()->mutable_schema() = Letters();
      message_.head.mutable_header()->set_batches(2);
      message_.head.mutable_header()->set_rows(3);
      return &message_;
    }
    if (next_ == frames_.size()) return nullptr;
    const Sent& sent = frames_[next_++];
    v1::StreamResponse::Segment& segment = *message_.head.add_segments();
    segment.set_array(sent.array);
    segment.set_row(sent.row);
    segment.set_offset(sent.offset);
    segment.set_length(sent.length);
    message_.head.mutable_rows()->Add(sent.rows.begin(), sent.rows.end());
    payload_ = AsBytes(sent.payload);
    message_.payload = ScatteredBytes({&payload_, 1});
    return &message_;
  }

  void Credit(int64_t /*batches*/) override {}
  void CreditRegions(std::span<const uint64_t> /*regions*/) override {}
  void Confirm() override {}
  void Cancel() override {}

 private:
  const std::vector<Sent> frames_;
  size_t next_ = 0;
  Bytes payload_;
  Message message_;
};

// Each batch's letters, and then any error.
std::string Receive(std::vector<Sent> frames) {
  frames.insert(frames.begin(), {{1, 0, 0, 24, std::string(24, '\0')}, {2, 0, 0, 3, "\1\1\1"}});
  const v1::Schema schema = Letters();
  const auto layout = std::make_shared<const Layout>(test::Must(Layout::Of(schema, 2)));
  std::vector<Receiver::DaemonCall> calls(1);
  calls[0].call = std::make_unique<ScriptedCall>(std::move(frames));
  const auto buffers = std::make_shared<BatchBufferPool>(NewHostBuffer, layout->buffer_bytes, 2);
  Receiver receiver(std::move(calls),
                    {"letters", {schema, Steps({.batch_size = 2}, 3, 0), layout, buffers}, 2});
  std::string seen;
  for (int i = 0; i < 2; ++i) {
    if (receiver.Wait(Clock::now() + std::chrono::minutes(1)) != Receiver::State::kReady)
      return seen + MessageOf(receiver.failures().at(0).status);
    const absl::StatusOr<Batch> batch = receiver.Take(nullptr);
    seen.append(static_cast<char*>(batch->arrays()[0].data), batch->arrays()[0].bytes).append(" ");
  }
  return seen;
}

TEST(ConnectionSet, DoublesForAsLongAsThatRaisesTheRate) {
  ConnectionSet connections({}, {});
  Clock::time_point now = Clock::now();
  const auto settle = [&](int enough) {
    for (int period = 0; period < 30; ++period)
      connections.NoteRate(std::clamp(connections.wanted(), 1, enough), now);
    return connections.wanted();
  };
  EXPECT_EQ(settle(1), 0);
  EXPECT_EQ(settle(4), 0);  // it is too soon for another trial
  now += std::chrono::minutes(2);
  EXPECT_EQ(settle(4), 4);
  now += std::chrono::minutes(2);
  EXPECT_EQ(settle(100), ConnectionSet::kMost);
  connections.NoteRefusal(3, now);
  EXPECT_EQ(settle(100), 3);
}

// One of several daemons, which sends every `daemons`-th row as the credit allows. A sample is its
// row's number.
class ShareCall final : public Call {
 public:
  static constexpr int64_t kRows = 2400;
  static constexpr int64_t kBatch = 8;

  ShareCall(int64_t first_row, int64_t daemons) : row_(first_row), daemons_(daemons) {}

  absl::StatusOr<Message*> Read(int64_t batches_received) override {
    message_ = {};
    if (batches_received < 0) {
      *message_.head.mutable_header()->mutable_schema() = Letters();
      message_.head.mutable_header()->set_batches(kRows / kBatch);
      message_.head.mutable_header()->set_rows(kRows);
      return &message_;
    }
    if (row_ >= kRows) return nullptr;
    while (row_ >= credit_ * kBatch) {
      if (cancelled_) return absl::CancelledError();
      std::this_thread::yield();
    }
    for (const int length : {4, 8, 1}) {
      v1::StreamResponse::Segment& segment = *message_.head.add_segments();
      segment.set_array(message_.head.segments_size() - 1);
      segment.set_row(row_);
      segment.set_length(length);
    }
    Store(static_cast<int32_t>(row_), bytes_.data());
    message_.payload = ScatteredBytes({&payload_, 1});
    message_.head.set_rows_done(std::min(row_ += daemons_, kRows));
    return &message_;
  }
  void Credit(int64_t batches) override { credit_ = batches; }
  void CreditRegions(std::span<const uint64_t> /*regions*/) override {}
  void Confirm() override {}
  void Cancel() override { cancelled_ = true; }

 private:
  int64_t row_;
  const int64_t daemons_;
  std::atomic<int64_t> credit_ = 0;
  std::atomic<bool> cancelled_ = false;
  std::array<std::byte, 13> bytes_ = {};
  const Bytes payload_ = bytes_;
  Message message_;
};

TEST(Frames, OfSeveralDaemonsFillTheSameBatchesAtOnce) {
  const v1::Schema schema = Letters();
  const auto layout =
      std::make_shared<const Layout>(test::Must(Layout::Of(schema, ShareCall::kBatch)));
  std::vector<Receiver::DaemonCall> calls(3);
  for (int i = 0; i < 3; ++i) {
    calls[i].address.target = std::to_string(i);
    calls[i].call = std::make_unique<ShareCall>(i, 3);
  }
  const auto buffers = std::make_shared<BatchBufferPool>(NewHostBuffer, layout->buffer_bytes, 4);
  Receiver receiver(
      std::move(calls),
      {"numbers",
       {schema, Steps({.batch_size = ShareCall::kBatch}, ShareCall::kRows, 0), layout, buffers},
       4});
  for (int64_t row = 0; row < ShareCall::kRows;) {
    ASSERT_EQ(receiver.Wait(Clock::now() + std::chrono::minutes(1)), Receiver::State::kReady);
    const Batch batch = test::Must(receiver.Take(nullptr));
    for (int64_t i = 0; i < ShareCall::kBatch; ++i)
      ASSERT_EQ(static_cast<int32_t*>(batch.arrays()[0].data)[i], row++);
    receiver.counters();
  }
}

TEST(Frames, MayComeInAnyOrderAndSpanBatches) {
  EXPECT_EQ(Receive({{0, 2, 3, 1, "l"}, {0, 0, 0, 5, "abcde"}, {0, 1, 1, 6, "fghijk"}}),
            "abcdefgh ijkl ");
}

TEST(Frames, MayListTheirRows) {
  EXPECT_EQ(
      Receive(
          {{0, 0, 0, 6, "abcdij", {0, 2}}, {0, 1, 2, 2, "kl", {0, 2}}, {0, 0, 0, 4, "efgh", {1}}}),
      "abcdefgh ijkl ");
}

TEST(Frames, ThatEndEarlyGiveTheWholeBatchesAndThenAnError) {
  EXPECT_EQ(Receive({{0, 0, 0, 11, "abcdefghijk"}}),
            "abcdefgh the daemon ended the stream after 1 of 2 batches");
}

TEST(Frames, ThatDoNotFitAreRefused) {
  for (const Sent& sent : std::vector<Sent>{{3, 0, 0, 1, "x"},
                                            {-1, 0, 0, 1, "x"},
                                            {0, 3, 0, 1, "x"},
                                            {0, -1, 0, 1, "x"},
                                            {0, 0, 4, 1, "x"},
                                            {0, 2, 3, 2, "xx"},
                                            {0, 0, 0, 2, "x"},
                                            {0, 0, 0, 1, "xx"},
                                            {0, 0, 0, INT64_MAX, "x"},
                                            {0, 0, 0, 1, "x", {3}},
                                            {0, 0, 0, 1, "x", {-1}},
                                            {0, 0, 0, 1, "x", {1, 1}},
                                            {0, 1, 0, 1, "x", {1}},
                                            {0, 0, 3, 2, "xx", {1}}}) {
    EXPECT_THAT(Receive({sent}), HasSubstr("does not fit the stream"));
  }
  EXPECT_THAT(Receive({{0, 0, 0, 7, "abcdefg"}, {0, 0, 0, 4, "abcd"}}), HasSubstr("twice"));
}

}  // namespace
}  // namespace chunkfeed::client
