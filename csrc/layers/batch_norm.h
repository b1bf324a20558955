// BatchNorm as the layers that fuse it see it.
#pragma once

#include <vector>

#include "core/simd.h"

namespace tsfast {

struct Norm {
  float *weight = nullptr, *bias = nullptr;  // Without a weight, the norm only adds the bias.
  const float *mean = nullptr, *variance = nullptr;  // Null for the batch's own.
  double epsilon = 0;

  bool uses_batch() const { return weight && !mean; }
};

// A norm maps y to gain * (y - centre) + its bias, where gain = its weight * inverse_deviation.
struct Affine {
  std::vector<double> centre, variance, inverse_deviation, gain;
  void complete(const Norm& norm);
};

}  // namespace tsfast
