// A whole one-block forecaster in inference, for the lowest latency on a few samples.
//
// Each thread takes its own tokens from the stem through the block to the head, so that only the
// head's partial sums pass between cores. Run layer by layer, a sample spends as long moving
// between the cores' caches as being computed.
#pragma once

#include "layers/patches.h"
#include "moderntcn/block.h"

namespace tsfast {

struct Forecaster {
  Index batch, length, variables, patch, stride, width, horizon;
  const float* x;  // [batch, length, variables]
  float epsilon;   // Of the normalisation around the network; negative for none.
  PatchParameters stem;
  BlockParameters block;
  const float *head_weight, *head_bias;  // [horizon, width, tokens] and [horizon]
  const FoldedKernel* kernel;            // Null to fold the block's on each call.
};

// out is [batch, horizon, variables].
void forecast(const Forecaster& model, float* out);

}  // namespace tsfast
