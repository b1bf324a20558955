// A forecaster's input from contexts without gaps. tsfast/data/statistics.py has the general rule.
#pragma once

#include "core/simd.h"

namespace tsfast {

struct Contexts {
  Index batch, length, channels, season;
  double least_share;  // Of a channel's deviation, for its scale.
  double largest;
  const double* x;  // [batch, length, channels]
};

// out = (x - its mean) / its mean change over a season, with each channel a sample if `apart`.
// False, with nothing usable written, if a value is NaN or too large or a channel is nearly
// constant.
bool centre_contexts(const Contexts& contexts, bool apart, float* out, double* centres,
                     double* scales);

}  // namespace tsfast
