#pragma once

#include <nlohmann/json.hpp>

#include "chunkfeed/loader.h"

namespace chunkfeed::client {

// For Python's `stats()` and for `probe --json`, which have the same keys.
inline nlohmann::ordered_json StatsJson(const Stats& stats) {
  return {{"samples_per_second", stats.samples_per_second},
          {"bytes_per_second", stats.bytes_per_second},
          {"batches", stats.batches},
          {"samples", stats.samples},
          {"bytes", stats.bytes},
          {"seconds", stats.seconds},
          {"wait_seconds", stats.wait_seconds},
          {"decode_amplification", stats.decode_amplification},
          {"chunks_decoded", stats.chunks_decoded},
          {"bytes_read", stats.bytes_read},
          {"bytes_received", stats.bytes_received},
          {"decoded_on", stats.decoded_on},
          {"requests", stats.requests},
          {"retries", stats.retries},
          {"disk_cache_hits", stats.disk_cache_hits},
          {"bottleneck", stats.bottleneck},
          {"reader", stats.reader},
          {"transport", stats.transport}};
}

}  // namespace chunkfeed::client
