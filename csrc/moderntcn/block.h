// A whole ModernTCN block on [batch, variables, features, tokens]. A few samples at a time stay in
// cache through the convolution, both feed-forwards and the residual.
#pragma once

#include "moderntcn/chunk.h"
#include "moderntcn/large_kernel.h"

namespace tsfast {

// The parameters, or their gradients.
struct BlockParameters {
  LargeKernel large_kernel;
  FeedForward features;
  FeedForward variables;  // No groups where the block skips this step.
};

struct Block {
  Signals shape;
  const float* x;
  BlockParameters parameters;
  Dropouts feature_dropouts, variable_dropouts;
};

// Fills a chunk with the block's output, less the residual. `mixed` is as below.
void mix_chunk(const Block& block, const FoldedKernel& kernel, const Chunk& chunk, float* mixed);

void apply_block(const Block& block, const FoldedKernel& kernel, float* out, float* mixed);

// Writes `moments` if a norm uses the batch, and `mixed`, the first feed-forward's output, unless
// it is null. The backward pass needs both.
void tcn_block(const Block& block, float* out, float* statistics, float* moments, float* mixed);

void tcn_block_backward(const Block& block, const float* moments, const float* mixed,
                        const float* gradient, float* x_gradient, const BlockParameters& gradients);

}  // namespace tsfast
