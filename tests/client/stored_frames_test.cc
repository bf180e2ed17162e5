// A receiver that decodes, against a daemon that sends what it likes.

#include <gmock/gmock.h>

#include "client/cpp/stream/receiver.h"
#include "tests/support/files.h"

namespace chunkfeed::client {
namespace {

using Head = v1::StreamResponse;
using Change = std::function<void(Head::Encoding&, Head::StoredChunk&)>;

constexpr int64_t kStoredRows = 400;
constexpr int64_t kStoredBatch = 8;

// Samples of two int16.
v1::Schema Pairs() {
  v1::Schema schema;
  for (const char* dtype : {"int16", "int64", "bool"}) schema.add_arrays()->set_dtype(dtype);
  schema.mutable_arrays(0)->add_sample_shape(2);
  schema.add_stored_arrays()->set_array(0);
  return schema;
}

// Each frame has a row, as a chunk that is "abcd" with its bytes shuffled.
class StoredCall final : public Call {
 public:
  explicit StoredCall(Change change) : change_(std::move(change)) {}

  absl::StatusOr<Message*> Read(int64_t batches_received) override {
    message_ = {};
    Head& head = message_.head;
    if (batches_received < 0) {
      *head.mutable_header()->mutable_schema() = Pairs();
      head.mutable_header()->set_batches(kStoredRows / kStoredBatch);
      head.mutable_header()->set_rows(kStoredRows);
      return &message_;
    }
    if (row_ == kStoredRows) return nullptr;
    for (const int length : {8, 1}) {
      Head::Segment& segment = *head.add_segments();
      segment.set_array(head.segments_size());
      segment.set_row(row_);
      segment.set_length(length);
    }
    Head::Encoding& encoding = *head.add_encodings();
    encoding.add_codecs()->set_name("shuffle");
    (*encoding.mutable_codecs(0)->mutable_parameters())["elementsize"] = "2";
    encoding.set_decoded_bytes(4);
    Head::Encoding::Axis& axis = *encoding.add_axes();
    axis.set_count(2);
    axis.set_chunk_stride(2);
    axis.set_sample_stride(2);
    Head::StoredChunk& chunk = *head.add_stored_chunks();
    chunk.set_row(row_);
    chunk.set_stored_bytes(4);
    chunk.set_length(4);
    if (row_++ == 1) change_(encoding, chunk);
    message_.payload = ScatteredBytes({&payload_, 1});
    return &message_;
  }

  void Credit(int64_t /*batches*/) override {}
  void CreditRegions(std::span<const uint64_t> /*regions*/) override {}
  void Confirm() override {}
  void Cancel() override {}

 private:
  const Change change_;
  int64_t row_ = 0;
  const Bytes payload_ = AsBytes(std::string_view("12345678\1acbd"));
  Message message_;
};

// The letters of the first batches, or an error. `change` is made to the second row.
std::string ReceiveStored(Change change, int64_t batches = 1) {
  const v1::Schema schema = Pairs();
  std::vector<std::string> warnings;
  const auto decoding = test::Must(ClientDecoding::Open(schema, /*for_gpu=*/false, warnings));
  decoding->Start(nullptr);
  const auto layout = std::make_shared<const Layout>(test::Must(Layout::Of(schema, kStoredBatch)));
  std::vector<Receiver::DaemonCall> calls(1);
  calls[0].call = std::make_unique<StoredCall>(std::move(change));
  const auto buffers = std::make_shared<BatchBufferPool>(NewHostBuffer, layout->buffer_bytes, 2);
  const Steps steps({.batch_size = kStoredBatch}, kStoredRows, 0);
  Receiver receiver(std::move(calls),
                    {"pairs", {schema, steps, layout, buffers, decoding.get()}, steps.count()});
  std::string seen;
  for (int64_t i = 0; i < batches; ++i) {
    if (receiver.Wait(Clock::now() + std::chrono::minutes(1)) != Receiver::State::kReady)
      return MessageOf(receiver.failures().at(0).status);
    const Batch batch = test::Must(receiver.Take(nullptr));
    seen.append(static_cast<char*>(batch.arrays()[0].data), batch.arrays()[0].bytes);
    receiver.counters();
  }
  return seen;
}

TEST(StoredFrames, AreDecodedIntoTheirRows) {
  std::string wanted = "abcdcdab";
  while (wanted.size() < 4 * kStoredRows) wanted += "abcd";
  const auto reverse = [](Head::Encoding& encoding, Head::StoredChunk& /*chunk*/) {
    encoding.set_offset(2);
    encoding.mutable_axes(0)->set_chunk_stride(-2);
  };
  EXPECT_EQ(ReceiveStored(reverse, kStoredRows / kStoredBatch), wanted);
}

TEST(StoredFrames, WhoseChunksDoNotFitAreRefused) {
  for (const Change& change : std::vector<Change>{
           [](auto&, auto& chunk) { chunk.set_array(3); },
           [](auto&, auto& chunk) { chunk.set_array(1); },
           [](auto&, auto& chunk) { chunk.set_encoding(-1); },
           [](auto&, auto& chunk) { chunk.set_row(-1); },
           [](auto&, auto& chunk) { chunk.set_row(kStoredRows); },
           [](auto&, auto& chunk) { chunk.set_offset(2); },
           [](auto&, auto& chunk) { chunk.set_offset(-2); },
           [](auto&, auto& chunk) { chunk.set_from(1); },
           [](auto&, auto& chunk) { chunk.set_length(5); },
           [](auto&, auto& chunk) { chunk.set_length(3); },
           [](auto&, auto& chunk) { chunk.set_stored_bytes(INT64_MAX); },
           [](auto& encoding, auto&) { encoding.set_offset(2); },
           [](auto& encoding, auto&) { encoding.set_decoded_bytes(-4); },
           [](auto& encoding, auto&) { encoding.mutable_axes(0)->set_count(INT64_MAX); },
           [](auto& encoding, auto&) { encoding.mutable_axes(0)->set_chunk_stride(-2); },
           [](auto& encoding, auto&) { encoding.mutable_axes(0)->set_sample_stride(0); },
           [](auto& encoding, auto&) { encoding.mutable_axes(0)->set_sample_stride(4); }}) {
    EXPECT_THAT(ReceiveStored(change), testing::HasSubstr("does not fit"));
  }
  EXPECT_THAT(
      ReceiveStored([](auto& encoding, auto&) { encoding.mutable_codecs(0)->set_name("z"); }),
      testing::HasSubstr("\"z\""));
}

}  // namespace
}  // namespace chunkfeed::client
