#include "timesnet/tiling.h"

#include <limits>

#include "core/memo.h"

namespace tsfast {
namespace {

constexpr Index kLongestTile = 64;  // Beyond this the matrix DFT's quadratic cost never pays.
constexpr double kImagesPerSpectrum = 12;  // Images assumed to share the cost of a kernel spectrum.

std::vector<AxisCut> cuts_of(Index length, Index radius) {
  radius = std::min(radius, length - 1);
  std::vector<AxisCut> cuts;
  for (Index written = 1; written <= std::min(length, kLongestTile + 2 * radius); ++written) {
    const Index tiles = ceil_div(length, written);
    if (ceil_div(length, tiles) != written) continue;  // A smaller tile covers it as well.
    const Index halo = tiles > 1 ? radius : 0;
    cuts.push_back({radius, tiles, written, written + 2 * halo, (written + halo + radius) | 1});
  }
  return cuts;
}

double image_cycles(const AxisCut& a, const AxisCut& b, Index inputs, Index outputs) {
  const Pair size{a.size, b.size};
  const double products = (a.size * b.size + 1) / 2 * (2.0 * inputs + 4) * vectors_for(outputs);
  const double tile = vectors_for(inputs) * Window::cycles({a.read, b.read}, size) + products +
                      vectors_for(outputs) * Window::cycles({a.written, b.written}, size);
  return a.tiles * b.tiles * tile;
}

double kernel_cycles(const AxisCut& a, const AxisCut& b, Index inputs, Index outputs) {
  return inputs * vectors_for(outputs) *
         Window::cycles({2 * a.radius + 1, 2 * b.radius + 1}, {a.size, b.size});
}

Tiling cheapest(Pair image, Pair radius, Index inputs, Index outputs) {
  const bool transposed = image[1] > image[0];
  const std::vector<AxisCut> second_cuts = cuts_of(image[!transposed], radius[!transposed]);
  AxisCut first{}, second{};
  double least = std::numeric_limits<double>::infinity();
  for (const AxisCut& a : cuts_of(image[transposed], radius[transposed])) {
    for (const AxisCut& b : second_cuts) {
      const double cost = image_cycles(a, b, inputs, outputs) +
                          kernel_cycles(a, b, inputs, outputs) / kImagesPerSpectrum;
      if (cost < least) least = cost, first = a, second = b;
    }
  }
  return Tiling(transposed, first, second, inputs, outputs);
}

}  // namespace

Tiling::Tiling(bool transposed, AxisCut a, AxisCut b, Index inputs, Index outputs)
    : transposed(transposed),
      axes{a, b},
      input({a.read, b.read}, {a.size, b.size}),
      output({a.written, b.written}, {a.size, b.size}),
      kernel({2 * a.radius + 1, 2 * b.radius + 1}, {a.size, b.size}),
      cycles_per_image(image_cycles(a, b, inputs, outputs)),
      cycles_per_kernel(kernel_cycles(a, b, inputs, outputs)) {}

Pair Tiling::origin(Index tile, bool with_halo) const {
  Pair cell{tile / axes[1].tiles * axes[0].written, tile % axes[1].tiles * axes[1].written};
  if (with_halo)
    for (int axis : {0, 1}) cell[axis] -= (axes[axis].read - axes[axis].written) / 2;
  return cell;
}

std::shared_ptr<const Tiling> choose_tiling(Pair image, Pair radius, Index inputs, Index outputs) {
  thread_local Memo<std::array<Index, 6>, Tiling, 512> tilings;
  return tilings.get({image[0], image[1], radius[0], radius[1], inputs, outputs},
                     [&] { return cheapest(image, radius, inputs, outputs); });
}

}  // namespace tsfast
