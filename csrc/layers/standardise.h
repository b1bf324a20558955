#pragma once

#include "core/simd.h"

namespace tsfast {

// out[b, c, t] = (x[b, t, c] - mean[b, c]) / deviation[b, c], with the statistics taken over time.
void standardise(const float* x, Index batch, Index length, Index channels, float epsilon,
                 float* out, float* mean, float* deviation);

}  // namespace tsfast
