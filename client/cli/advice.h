#pragma once

#include <algorithm>

#include "chunkfeed/loader.h"

namespace chunkfeed::cli {

// One sentence on what to change, given what limits a loader. `has_stored_arrays` says that
// Decode::kClient has something to decode.
inline const char* Advice(const Stats& stats, const Server& server,
                          bool has_stored_arrays = false) {
  const bool decodes_here = std::ranges::any_of(
      stats.decoded_on, [](const auto& array) { return array.second != "daemon"; });
  if (stats.bottleneck == "consumer")
    return "Nothing to change: batches were ready before they were asked for.";
  if (stats.bottleneck == "gpu_copy")
    return "Send fewer bytes to the GPU, with a narrower --dtype or with --select.";
  if (stats.decode_amplification > 1.5)
    return "Chunks are decoded many times: raise the daemon's --memory, or shuffle with a smaller "
           "--shuffle-buffer.";
  if (stats.bottleneck == "decode" && decodes_here)
    return "Decoding on this host is the limit: give it more cores, or let the daemon decode, with "
           "--decode daemon.";
  if (stats.bottleneck == "decode")
    return "Give the daemon more cores, or a --cache that holds the dataset, so that later epochs "
           "decode nothing.";
  if (stats.bottleneck == "throttling")
    return "The server asks for fewer requests: make them larger with --shuffle-block, or spare "
           "later epochs with --disk-cache.";
  if (stats.bottleneck == "latency")
    return "Requests mostly wait for their first byte: make them larger with --shuffle-block, use "
           "--disk-cache or, if an epoch is large, raise the daemon's --memory to read further "
           "ahead.";
  if (stats.bottleneck == "bandwidth")
    return "The link to the storage is full: read less, with --fields or --select, or spare later "
           "epochs with --disk-cache.";
  if (stats.bottleneck == "disk")
    return "Read less, with --fields or --select; else it needs a faster disk, or more cores if "
           "the data is in the page cache.";
  const bool is_local = server.address.empty() || server.address.starts_with("unix:");
  if (decodes_here && is_local)
    return "Use --decode daemon: a daemon on this host writes what it decodes straight into shared "
           "memory.";
  if (decodes_here)
    return "The link is full of chunks as they are stored: read less, with --fields or --select.";
  if (has_stored_arrays && !is_local)
    return "Send the chunks as they are stored, and decode them on this host, with --decode "
           "client.";
  if (is_local)
    return "Raise --batch-size: batches of 192 KiB or more are written straight into shared "
           "memory.";
  return "Send fewer bytes, with a narrower --dtype or with --select; on one host, use a unix: "
         "address.";
}

}  // namespace chunkfeed::cli
