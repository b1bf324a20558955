// Linear filters over time in [batch, length, channels], at a constant cost for each step. With
// `adjoint`, each is its own backward pass.
#pragma once

#include "core/simd.h"

namespace tsfast {

struct Filtered {
  Index batch, length, channels;
  const float* x;
  float* out;
  bool adjoint;
};

// Both ends are repeated. An even window has one more step after its own than before it.
void moving_average(const Filtered& series, Index window);

// With `holt`, there is a slope too, which starts as the first difference and is smoothed by beta.
void exponential_average(const Filtered& series, float alpha, float beta, bool holt);

}  // namespace tsfast
