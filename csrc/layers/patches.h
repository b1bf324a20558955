// A linear map of each patch of a series, and a BatchNorm on it. Patches that run past the end
// repeat the last value.
//
// The norm's batch statistics follow from the patches' small covariance, so it is folded into the
// map in training too, and the output is written once.
#pragma once

#include "layers/batch_norm.h"

namespace tsfast {

// The parameters, or their gradients.
struct PatchParameters {
  float *weight, *bias;  // [width, patch] and [width]
  Norm norm;
};

struct PatchEmbedding {
  Index series, length, patch, stride, width;
  const float* x;  // [series, length]
  PatchParameters parameters;
  Index first_token, tokens;  // Which of the length / stride patches.
};

// out is [series, width, tokens]. A norm on the batch also writes its mean and unbiased variance to
// `statistics`, and to `moments` the rows of the patches' covariance and then their mean.
void embed_patches(const PatchEmbedding& layer, float* out, float* statistics, double* moments);

// `x_gradient` may be null.
void embed_patches_backward(const PatchEmbedding& layer, const double* moments,
                            const float* gradient, float* x_gradient,
                            const PatchParameters& gradients);

}  // namespace tsfast
