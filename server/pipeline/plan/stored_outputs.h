#pragma once

#include "server/sampling/sampling.h"

namespace chunkfeed::server {

// Whether a client can be given an output's chunks to decode: each sample is made of whole ones,
// which need no conversion, and whose codecs the client has. `all_fragments` is as for
// FragmentCosts.
bool CanSendStored(const Sampling& sampling, const Output& output, int64_t all_fragments);

}  // namespace chunkfeed::server
