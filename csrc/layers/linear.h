// A linear layer, on unpacked weights.
#pragma once

#include "core/simd.h"

namespace tsfast {

struct Linear {
  Index rows, inputs, outputs;
  const float *x, *weight;  // [rows, inputs] and [outputs, inputs]
};

// `bias` may be null.
void linear(const Linear& layer, const float* bias, float* out);

// out[i] = a b[i], for a [rows, depth] and each b[i] [depth, columns].
void multiply_each(Index count, Index rows, Index depth, Index columns, const float* a,
                   const float* b, float* out);

// Any gradient may be null.
void linear_backward(const Linear& layer, const float* gradient, float* x_gradient,
                     float* weight_gradient, float* bias_gradient);

}  // namespace tsfast
