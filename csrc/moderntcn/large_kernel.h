// The depthwise half of a ModernTCN block. Once its norms are known it is one convolution, so
// training measures the moments first and then runs as inference does.
#pragma once

#include "moderntcn/norms.h"

namespace tsfast {

void measure_moments(const Signals& shape, const float* x, const LargeKernel& layer,
                     float* moments);

class FoldedKernel {
 public:
  // How many the constructor's `storage` must hold.
  static Index vectors(const Signals& shape, const LargeKernel& layer) {
    return shape.vectors() * (layer.size() + 1);
  }
  FoldedKernel(const Signals& shape, const LargeKernel& layer, const Norms& norms, Vec* storage);

  // How far from an output its inputs can lie.
  Index reach() const { return size_ / 2; }
  // x starts `halo` steps before `out` does.
  void apply(Index vector, const Steps& x, Index halo, const Steps& out) const;

 private:
  Index size_;
  Vec* taps_;  // For each vector of channels, the taps and then the bias.
};

// The backward pass, in two sweeps, because the norms need sums over the whole batch. The first is
// the caller's: for each sample and vector of channels, `replay` and later `take_gradient`.
class LargeKernelBackward {
 public:
  // Each of the first sweep's `shares` has sums of its own.
  LargeKernelBackward(const Signals& shape, const LargeKernel& layer, const Norms& norms,
                      Index shares, float* x_gradient);

  // The output again, leaving both centred convolutions in `memo`, which holds 2 * length vectors.
  void replay(Index vector, const Steps& x, Vec* memo, const Steps& out) const;
  void take_gradient(Index share, Index sample, Index vector, const Steps& gradient,
                     const Vec* memo) const;
  // Leaves the input's gradient, plus `residual`, in x_gradient.
  void finish(const float* x, const float* residual, const LargeKernel& gradients) const;

 private:
  struct Factors {
    std::array<Vec, 2> centre, gain;
    Vec at_centre;
  };

  const Signals shape_;
  const LargeKernel& layer_;
  const Norms& norms_;
  const Index size_;
  float* const x_gradient_;  // Between the sweeps, it holds the output's gradient, transposed.
  const Scratch<Vec> taps_;
  const Scratch<Factors> factors_;
  const PartialSums sums_;
};

}  // namespace tsfast
