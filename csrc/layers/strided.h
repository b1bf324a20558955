// Depthwise convolution with a stride and no padding. A short kernel's taps lie along the lanes.
#pragma once

#include "core/simd.h"

namespace tsfast {

struct StridedDepthwise {
  Index batch, channels, length, size, stride;
  const float *x, *weight;  // [batch, channels, length] and [channels, size]

  Index outputs() const { return (length - size) / stride + 1; }
};

void strided_depthwise(const StridedDepthwise& layer, float* out);

// `x_gradient` may be null.
void strided_depthwise_backward(const StridedDepthwise& layer, const float* gradient,
                                float* x_gradient, float* weight_gradient);

}  // namespace tsfast
