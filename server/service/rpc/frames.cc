#include "server/service/rpc/frames.h"

#include "common/text.h"

namespace chunkfeed::server {
namespace {

constexpr int64_t kFrameBytes = kMiB;
constexpr int kMostChunksInFrame = 2048;
constexpr Clock::duration kStalledAfter = std::chrono::seconds(2);

grpc::Slice SliceOf(const std::shared_ptr<const Fragment>& fragment, Bytes bytes) {
  using Holder = std::shared_ptr<const Fragment>;
  return {const_cast<std::byte*>(bytes.data()), bytes.size(),
          [](void* holder) { delete static_cast<Holder*>(holder); }, new Holder(fragment)};
}

void DescribeEncoding(const StoredEncoding& encoding, const Dataset& dataset,
                      v1::StreamResponse::Encoding& sent) {
  if (encoding.codecs != nullptr) DescribeCodecs(*encoding.codecs, *sent.mutable_codecs());
  sent.set_decoded_bytes(encoding.decoded_bytes);
  sent.set_offset(encoding.offset);
  for (const Axis& axis : encoding.axes) {
    v1::StreamResponse::Encoding::Axis& added = *sent.add_axes();
    added.set_count(axis.count);
    added.set_chunk_stride(axis.from);
    added.set_sample_stride(axis.to);
  }
  sent.set_field(dataset.Context(encoding.field->name));
}

// Fills one frame after another with a fragment's bytes.
class FrameWriter {
 public:
  FrameWriter(const std::shared_ptr<const Fragment>& fragment, SendFrame send)
      : fragment_(fragment), send_(send) {}

  // For a range of the fragment's buffer, in an empty frame.
  void AddSegments(Bytes payload) {
    for (const Fragment::Segment& segment : fragment_->segments) {
      const std::byte* begin = std::max<const std::byte*>(segment.bytes.data(), payload.data());
      const std::byte* end = std::min<const std::byte*>(std::to_address(segment.bytes.end()),
                                                        std::to_address(payload.end()));
      if (begin < end) DescribeSegment(segment, {begin, end}, *head_.add_segments());
    }
    if (fragment_->shapes != nullptr) DescribeShapes(*fragment_->shapes, head_);
    head_.mutable_rows()->Add(fragment_->rows.begin(), fragment_->rows.end());
    for (const Bytes bytes : fragment_->Contents(payload)) AddPayload(bytes);
  }

  absl::Status AddChunk(const StoredChunk& chunk) {
    for (Bytes rest = chunk.bytes; !rest.empty();) {
      if (payload_bytes_ >= kFrameBytes || head_.stored_chunks_size() == kMostChunksInFrame)
        CF_RETURN_IF_ERROR(Send());
      // No sliver is left over.
      const int64_t room = kFrameBytes - payload_bytes_;
      const Bytes piece = std::ssize(rest) <= room + kFrameBytes / 2 ? rest : rest.first(room);
      v1::StreamResponse::StoredChunk& sent = *head_.add_stored_chunks();
      sent.set_encoding(IndexOf(chunk.encoding));
      sent.set_array(static_cast<int32_t>(chunk.output));
      sent.set_row(chunk.row);
      sent.set_offset(chunk.offset);
      sent.set_stored_bytes(std::ssize(chunk.bytes));
      sent.set_from(piece.data() - chunk.bytes.data());
      sent.set_length(std::ssize(piece));
      sent.set_name(chunk.encoding.field->store->NameOf(chunk.number));
      AddPayload(piece);
      rest = rest.subspan(piece.size());
    }
    return absl::OkStatus();
  }

  absl::Status Send(int64_t rows_done = 0) {
    head_.set_rows_done(rows_done);
    encodings_.clear();
    payload_bytes_ = 0;
    return send_(std::exchange(head_, {}), std::exchange(slices_, {}));
  }

 private:
  void AddPayload(Bytes bytes) {
    slices_.push_back(SliceOf(fragment_, bytes));
    payload_bytes_ += std::ssize(bytes);
  }

  int IndexOf(const StoredEncoding& encoding) {
    const auto known = std::ranges::find_if(
        encodings_, [&](const StoredEncoding* each) { return *each == encoding; });
    if (known != encodings_.end()) return static_cast<int>(known - encodings_.begin());
    encodings_.push_back(&encoding);
    DescribeEncoding(encoding, fragment_->stored.batch->sampling.dataset, *head_.add_encodings());
    return head_.encodings_size() - 1;
  }

  const std::shared_ptr<const Fragment>& fragment_;
  const SendFrame send_;
  v1::StreamResponse head_;
  std::vector<const StoredEncoding*> encodings_;  // the head's
  std::vector<grpc::Slice> slices_;
  int64_t payload_bytes_ = 0;
};

}  // namespace

void DescribeCodecs(const CodecChain& codecs, google::protobuf::RepeatedPtrField<v1::Codec>& sent) {
  for (const CodecRef& codec : codecs.codecs()) {
    v1::Codec& added = *sent.Add();
    added.set_name(codec->spec()->name);
    for (const auto& [key, value] : codec->spec()->parameters)
      (*added.mutable_parameters())[Printable(key)] = value;
  }
}

void DescribeShapes(std::span<const Shape> shapes, v1::StreamResponse& head) {
  for (const Shape& shape : shapes)
    head.add_sample_shapes()->mutable_values()->Add(shape.begin(), shape.end());
}

void DescribeSegment(const Fragment::Segment& segment, Bytes bytes,
                     v1::StreamResponse::Segment& sent) {
  const int64_t offset = segment.offset + (bytes.data() - segment.bytes.data());
  sent.set_array(static_cast<int32_t>(segment.output));
  sent.set_row(segment.row + offset / segment.row_bytes);
  sent.set_offset(offset % segment.row_bytes);
  sent.set_length(std::ssize(bytes));
}

absl::Status ForEachFrame(const std::shared_ptr<const Fragment>& fragment, bool is_share,
                          SendFrame send) {
  FrameWriter writer(fragment, send);
  Bytes rest = fragment->buffer.bytes();
  // Frames of equal size, so that no sliver is left over.
  for (int64_t frames = std::max<int64_t>(1, (std::ssize(rest) + kFrameBytes / 2) / kFrameBytes);
       frames > 0; --frames) {
    writer.AddSegments(rest.first(rest.size() / frames));
    rest = rest.subspan(rest.size() / frames);
    if (frames > 1) CF_RETURN_IF_ERROR(writer.Send());
  }
  for (const StoredChunk& chunk : fragment->stored.chunks)
    CF_RETURN_IF_ERROR(writer.AddChunk(chunk));
  return writer.Send(is_share ? fragment->rows_done : 0);
}

absl::Status AwaitWrite(AsyncCall& call, const Quota& fragments,
                        absl::FunctionRef<absl::Status()> meanwhile,
                        absl::FunctionRef<void()> drop) {
  const Clock::time_point start = Clock::now();
  absl::Status status;
  while (call.writing()) {
    call.Poll(kStalledAfter / 4);
    status.Update(meanwhile());
    if (status.ok() && Clock::now() - start > kStalledAfter && fragments.has_waiters()) {
      status = Gone();
      drop();
      call.context.TryCancel();
    }
  }
  return call.write_failed() ? Gone() : status;
}

}  // namespace chunkfeed::server
