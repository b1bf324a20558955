// Short real DFTs as matrix products, with channels along the vector lanes.
//
// Phases are measured from the centre of the data. Cosines then meet only the sums of mirrored
// values and sines only their differences, which halves the work for any length, odd or prime.
#pragma once

#include <array>
#include <vector>

#include "core/gemm.h"

namespace tsfast {

// The DFT of circular size `size` for `extent` consecutive values.
struct Basis {
  Basis(Index extent, Index size, double inverse_gain = 1);

  Index extent, size;
  Index sums, differences;  // Of mirrored pairs; an unpaired centre counts as a sum with itself.
  Index cosines, sines;     // Frequencies from 0 and from 1, up to size / 2.

  // Row j holds pair j's factor for each cosine, then for each sine.
  std::vector<float> forward;
  // Row k holds the factor of the k-th of those waves for each pair.
  std::vector<float> inverse;

  Index waves() const { return cosines + sines; }
  // Maps [sums; differences] to [cosines; sines], and back.
  void analyse(Index columns, Strided<const Vec> pairs, Strided<Vec> out) const;
  void synthesise(Index columns, Strided<const Vec> in, Strided<Vec> pairs) const;
};

using Pair = std::array<Index, 2>;

// Up to kLanes channels of an image. Cells outside it read as zero and are not written.
struct Plane {
  float* data;
  int lanes;
  Pair extent, stride;
  // The cells in memory end here: later ones, in row-major order, count as outside.
  Index full_rows, cells_in_last_row;
  bool transposed;  // Whether axis 0 is the image's width.

  static Plane of(const float* data, int lanes, Index cell_stride, Index height, Index width,
                  Index cells, bool transposed);
};

enum class Write { kAssign, kGelu, kAdd };

// The 2-D DFT of a rectangle of a plane, for odd circular sizes.
class Window {
 public:
  Window(Pair extent, Pair size);

  // One of each conjugate pair.
  Index frequencies() const { return (axes_[0].size * axes_[1].size + 1) / 2; }
  // The vectors of working memory that one transform needs.
  Index workspace() const { return axes_[0].size * (axes_[1].size + axes_[1].extent); }
  static Index cycles(Pair extent, Pair size);
  Index cycles() const {
    return cycles({axes_[0].extent, axes_[1].extent}, {axes_[0].size, axes_[1].size});
  }

  // Frequency f of the rectangle whose first cell is `origin` lies at spectrum[f * step].
  void analyse(const Plane& plane, Pair origin, Complex* spectrum, Index step, Vec* work) const;
  void synthesise(const Complex* spectrum, Index step, const Plane& plane, Pair origin, Write write,
                  Vec bias, Vec* work) const;

 private:
  std::array<Basis, 2> axes_;
};

}  // namespace tsfast
