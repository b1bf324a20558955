// LayerNorm of x + dropout(branch), the end of every post-norm layer.
#pragma once

#include "layers/dropout.h"

namespace tsfast {

struct AddedNorm {
  Index rows, width;
  const float *x, *branch;  // [rows, width]; `branch` may be null.
  Dropout dropout;
  const float* weight;
  float epsilon;
};

// `out` may be `x`.
void layer_norm(const AddedNorm& layer, const float* bias, float* out);

// `branch_gradient` is null if there is no branch.
void layer_norm_backward(const AddedNorm& layer, const float* gradient, float* x_gradient,
                         float* branch_gradient, float* weight_gradient, float* bias_gradient);

}  // namespace tsfast
