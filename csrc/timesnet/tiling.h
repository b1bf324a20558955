// How one image shape is cut into tiles for the frequency-domain convolution.
#pragma once

#include <memory>

#include "timesnet/dft.h"

namespace tsfast {

// One axis. An uncut axis shares its zero padding between both ends; a cut one reads a halo of
// `radius` cells on each side of a tile.
struct AxisCut {
  Index radius;  // Of the taps that can meet the image.
  Index tiles, written, read, size;
};

struct Tiling {
  Tiling(bool transposed, AxisCut first, AxisCut second, Index inputs, Index outputs);

  bool transposed;  // The longer axis is transformed first.
  std::array<AxisCut, 2> axes;
  Window input, output, kernel;
  double cycles_per_image, cycles_per_kernel;  // Estimates.

  Index tiles() const { return axes[0].tiles * axes[1].tiles; }
  Index frequencies() const { return input.frequencies(); }
  Index workspace() const { return std::max(input.workspace(), kernel.workspace()); }
  // The first cell of a tile's input window (with its halo) or of its output window.
  Pair origin(Index tile, bool with_halo) const;

  // Tilings with equal keys share the kernel's spectrum.
  using Key = std::array<Index, 5>;
  Key key() const {
    return {transposed, axes[0].radius, axes[0].size, axes[1].radius, axes[1].size};
  }
};

// The cheapest tiling under a cost model. It ignores the batch, so that a sample's result has the
// same bits whatever it is batched with.
std::shared_ptr<const Tiling> choose_tiling(Pair image, Pair radius, Index inputs, Index outputs);

}  // namespace tsfast
