// The body of a TimesBlock: x + sum_i w_i unfold(second(gelu(first(fold(x, period_i))))), where w
// is the softmax of the amplitudes.
#pragma once

#include "timesnet/inception.h"

namespace tsfast {

struct Mixture {
  Index batch, length, branches;
  const float* x;           // [batch, length, first.inputs]
  const Index* periods;     // [batch, branches], each from 1 to length
  const float* amplitudes;  // [batch, branches]
  float negligible;         // A period whose weights sum to less is skipped.
  Inception first, second;
};

struct MixtureGradients {
  float *x, *amplitudes;
  const Inception *first, *second;  // Null for frozen parameters.
};

void mix_periods(const Mixture& mixture, KernelCache* first_cache, KernelCache* second_cache,
                 float* out);

// Recomputes the hidden layer, so the forward pass keeps nothing but its inputs.
void mix_periods_backward(const Mixture& mixture, const float* out_gradient,
                          const MixtureGradients& gradients);

}  // namespace tsfast
