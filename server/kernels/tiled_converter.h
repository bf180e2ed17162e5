#pragma once

#include <optional>

#include "common/shape.h"
#include "server/kernels/conversion.h"
#include "server/kernels/mover.h"

namespace chunkfeed::server {

// Arrays of floats of Conversion::moment_bytes.
struct Moments {
  const std::byte* mean = nullptr;
  const std::byte* deviation = nullptr;
};

// Converts boxes of one shape while it moves them. It packs a tile of the source, converts
// that, and spreads the result, and leaves out a copy on a side that is contiguous already.
// Small boxes share a tile. Not thread-safe.
class TiledConverter {
 public:
  // `conversion` changes bytes, and must outlive it.
  TiledConverter(Axes axes, const Conversion& conversion, Moments moments);

  absl::Status Convert(const std::byte* from, std::byte* to, std::span<const Start> starts);

 private:
  struct Tile {
    Shape extent;
    int64_t elements;
    bool one_moment;
    Mover pack;
    Mover pack_moments;
    Mover spread;
  };

  const Tile& TileOf(const Shape& extent);
  absl::Status ConvertTile(const Tile& tile, const std::byte* from, std::byte* to,
                           std::span<const Start> starts) const;

  const Axes axes_;
  const Conversion& conversion_;
  const Moments moments_;

  Shape full_;  // a tile's extent, away from the edges
  std::optional<Tile> full_tile_;
  std::optional<Tile> edge_tile_;
};

}  // namespace chunkfeed::server
