#pragma once

#include "chunkfeed/v1/feed.pb.h"
#include "common/status.h"
#include "server/format/open.h"
#include "server/sampling/options.h"

namespace chunkfeed::server {

Location LocationOf(const v1::Dataset& dataset);
absl::StatusOr<SamplingOptions> SamplingOptionsOf(const v1::Sampling& request);

}  // namespace chunkfeed::server
