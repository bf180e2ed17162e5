#include "server/kernels/tiled_converter.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace chunkfeed::server {
namespace {

constexpr int64_t kTile = Conversion::kTileElements;
constexpr int64_t kMostBoxes = 256;  // in a tile

void Prefetch(const std::byte* first, int64_t bytes) {
  for (int64_t at = 0; at < bytes; at += 64) __builtin_prefetch(first + at);
}

// Whether the box has pixels of interleaved channels, and each channel goes to a long run.
bool SplitsChannels(const Axes& axes, ShapeView extent, int64_t to_bytes) {
  constexpr int64_t kFewestPixels = 128;  // which repay a kernel's call
  return axes.size() == 2 && extent[1] >= kFewestPixels && axes[0].from < axes[1].from &&
         axes[1].to == to_bytes && axes[1].moment == 0;
}

}  // namespace

TiledConverter::TiledConverter(Axes axes, const Conversion& conversion, Moments moments)
    : axes_(Simplified(std::move(axes))),
      conversion_(conversion),
      moments_(moments),

      full_(axes_.size(), 1) {
  if (axes_.empty()) return;
  // Some of the source's fastest axis first, so that its cache lines are used whole.
  const auto* fastest = std::ranges::min_element(
      axes_, {}, [](const Axis& axis) { return axis.from == 0 ? INT64_MAX : std::abs(axis.from); });
  full_[fastest - axes_.begin()] = std::min<int64_t>(fastest->count, 16);
  for (size_t i = axes_.size(); i-- > 0;) {
    full_[i] = std::min(axes_[i].count, kTile / (Product(full_) / full_[i]));
  }
}

const TiledConverter::Tile& TiledConverter::TileOf(const Shape& extent) {
  std::optional<Tile>& tile = extent == full_ ? full_tile_ : edge_tile_;
  if (tile && tile->extent == extent) return *tile;
  const int64_t from_bytes = conversion_.stored().bytes;
  const int64_t to_bytes = conversion_.type().bytes;
  const int64_t moment_bytes = conversion_.moment_bytes();
  const Shape packed = CStrides(extent, 1);
  Axes pack;
  Axes pack_moments;
  Axes spread;
  for (size_t i = 0; i < extent.size(); ++i) {
    pack.push_back({extent[i], axes_[i].from, packed[i] * from_bytes});
    spread.push_back({extent[i], packed[i] * to_bytes, axes_[i].to});
    pack_moments.push_back({extent[i], axes_[i].moment * moment_bytes, packed[i] * moment_bytes});
  }
  const bool one_moment =
      std::ranges::all_of(pack_moments, [](const Axis& a) { return a.count == 1 || a.from == 0; });
  return tile.emplace(Tile{extent, Product(extent), one_moment, Mover(pack, from_bytes),
                           Mover(pack_moments, moment_bytes), Mover(spread, to_bytes)});
}

absl::Status TiledConverter::Convert(const std::byte* from, std::byte* to,
                                     std::span<const Start> starts) {
  if (std::ranges::equal(full_, axes_, {}, {}, &Axis::count)) {
    const Tile& tile = TileOf(full_);
    const size_t boxes = std::min(kTile / tile.elements, kMostBoxes);
    for (size_t i = 0; i < starts.size(); i += boxes) {
      CF_RETURN_IF_ERROR(
          ConvertTile(tile, from, to, starts.subspan(i, std::min(boxes, starts.size() - i))));
    }
    return absl::OkStatus();
  }
  // Tiles follow the source, since a write that misses the cache holds nothing up.
  Shape order(axes_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t i) { return std::abs(axes_[i].from); });
  Shape extent = full_;
  for (const Start& start : starts) {
    Shape origin(axes_.size(), 0);
    for (bool more = true; more;) {
      Start here = start;
      for (size_t i = 0; i < axes_.size(); ++i) {
        extent[i] = std::min(full_[i], axes_[i].count - origin[i]);
        here = {here.from + origin[i] * axes_[i].from, here.to + origin[i] * axes_[i].to,
                here.moment + origin[i] * axes_[i].moment};
      }
      CF_RETURN_IF_ERROR(ConvertTile(TileOf(extent), from, to, {&here, 1}));
      more = std::ranges::any_of(order, [&](int64_t i) {
        origin[i] = origin[i] + full_[i] < axes_[i].count ? origin[i] + full_[i] : 0;
        return origin[i] != 0;
      });
    }
  }
  return absl::OkStatus();
}

absl::Status TiledConverter::ConvertTile(const Tile& tile, const std::byte* from, std::byte* to,
                                         std::span<const Start> starts) const {
  struct Buffers {
    alignas(64) std::array<std::byte, 16 * kTile> input;
    std::array<std::byte, 16 * kTile> output;
    std::array<std::byte, 8 * kTile> mean;
    std::array<std::byte, 8 * kTile> deviation;
  };
  Buffers buffers;
  thread_local std::array<Start, kMostBoxes> all_places;
  const std::span places = std::span(all_places).first(starts.size());
  const auto place = [&](int64_t item_bytes, auto make) {
    for (size_t i = 0; i < starts.size(); ++i) {
      places[i] = make(starts[i], static_cast<int64_t>(i) * tile.elements * item_bytes);
    }
    return places;
  };
  const bool alone = starts.size() == 1;

  const std::byte* input = from + starts[0].from;
  if (!alone || !tile.pack.is_one_run()) {
    tile.pack.Move(from, buffers.input.data(),
                   place(conversion_.stored().bytes, [](const Start& start, int64_t packed) {
                     return Start{start.from, packed};
                   }));
    input = buffers.input.data();
  }

  // The processor does not prefetch for so many short runs, so the next tile's are asked for here.
  if (alone && SplitsChannels(axes_, tile.extent, conversion_.type().bytes)) {
    const int64_t pixels = tile.extent[1];
    const int64_t from_bytes = pixels * conversion_.stored().bytes;
    const int64_t to_bytes = pixels * conversion_.type().bytes;
    for (int64_t channel = 0; channel < tile.extent[0]; ++channel) {
      std::byte* run = to + starts[0].to + channel * axes_[0].to;
      Prefetch(run + to_bytes, to_bytes);
      Prefetch(from + starts[0].from + pixels * axes_[1].from + channel * from_bytes, from_bytes);
      const int64_t moment =
          (starts[0].moment + channel * axes_[0].moment) * conversion_.moment_bytes();
      CF_RETURN_IF_ERROR(conversion_.Apply(
          input + channel * from_bytes, run, pixels,
          {.mean = moments_.mean + moment, .deviation = moments_.deviation + moment}));
    }
    return absl::OkStatus();
  }

  KernelArguments arguments;
  if (const int64_t bytes = conversion_.moment_bytes(); bytes > 0) {
    const auto like_first = [&](const Start& start) { return start.moment == starts[0].moment; };
    arguments = {.mean = moments_.mean + starts[0].moment * bytes,
                 .deviation = moments_.deviation + starts[0].moment * bytes,
                 .for_each_element = !tile.one_moment || !std::ranges::all_of(starts, like_first)};
    if (arguments.for_each_element && !(alone && tile.pack_moments.is_one_run())) {
      place(bytes, [bytes](const Start& start, int64_t packed) {
        return Start{start.moment * bytes, packed};
      });
      tile.pack_moments.Move(moments_.mean, buffers.mean.data(), places);
      tile.pack_moments.Move(moments_.deviation, buffers.deviation.data(), places);
      arguments.mean = buffers.mean.data();
      arguments.deviation = buffers.deviation.data();
    }
  }

  const int64_t count = tile.elements * std::ssize(starts);
  if (alone && tile.spread.is_one_run())
    return conversion_.Apply(input, to + starts[0].to, count, arguments);
  CF_RETURN_IF_ERROR(conversion_.Apply(input, buffers.output.data(), count, arguments));
  tile.spread.Move(buffers.output.data(), to,
                   place(conversion_.type().bytes, [](const Start& start, int64_t packed) {
                     return Start{packed, start.to};
                   }));
  return absl::OkStatus();
}

}  // namespace chunkfeed::server
