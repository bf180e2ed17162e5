// A fragment's way onto the wire, by whichever call sends it.

#pragma once

#include "server/pipeline/stream/fragment.h"
#include "server/service/rpc/async_call.h"

namespace chunkfeed::server {

// They must have specs.
void DescribeCodecs(const CodecChain& codecs, google::protobuf::RepeatedPtrField<v1::Codec>& sent);

void DescribeShapes(std::span<const Shape> shapes, v1::StreamResponse& head);

// `bytes` are some of the segment's.
void DescribeSegment(const Fragment::Segment& segment, Bytes bytes,
                     v1::StreamResponse::Segment& sent);

using SendFrame = absl::FunctionRef<absl::Status(v1::StreamResponse, std::vector<grpc::Slice>)>;

// Cuts a fragment into frames, and stops at the first failure of `send`. The fragment stays in
// memory until gRPC has let go of the slices.
absl::Status ForEachFrame(const std::shared_ptr<const Fragment>& fragment, bool is_share,
                          SendFrame send);

// Polls until the call's write has ended, and calls `meanwhile` now and then. A client that takes
// nothing for seconds is cut off if others wait for `fragments`, and `drop` is called first.
absl::Status AwaitWrite(AsyncCall& call, const Quota& fragments,
                        absl::FunctionRef<absl::Status()> meanwhile,
                        absl::FunctionRef<void()> drop);

}  // namespace chunkfeed::server
