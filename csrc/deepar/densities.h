// The losses of tsfast/ops/likelihoods.py, with their derivatives.
#pragma once

#include "deepar/draws.h"

namespace tsfast {

// `parameters` and `slopes` are [count, outputs]. A value of NaN has neither loss nor slope.
void negative_log_densities(Likelihood likelihood, Index count, const float* parameters,
                            const float* values, float* losses, float* slopes);

}  // namespace tsfast
