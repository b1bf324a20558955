// GELU or ReLU and then dropout, in one pass. `out` may be `x`.
#pragma once

#include "layers/dropout.h"

namespace tsfast {

void activate(bool relu, Dropout dropout, const float* x, Index count, float* out);

void activate_backward(bool relu, Dropout dropout, const float* x, const float* gradient,
                       Index count, float* out);

}  // namespace tsfast
