// A grouped feed-forward: linear, dropout, GELU, linear, dropout, with tokens along the lanes. The
// weights are only ever broadcast, so they are used as torch stores them and nothing can go stale.
#pragma once

#include <array>

#include "core/gemm.h"
#include "layers/dropout.h"

namespace tsfast {

// The parameters, or their gradients.
struct FeedForward {
  Index groups = 0, width = 0, hidden = 0;
  float *weight1 = nullptr, *bias1 = nullptr;  // [groups, hidden, width] and [groups, hidden]
  float *weight2 = nullptr, *bias2 = nullptr;  // [groups, width, hidden] and [groups, width]

  Index weights() const { return groups * width * hidden; }
  Index cycles_per_vector() const { return hidden * (width + 12) + 4 * width; }
};

// Some consecutive tokens of a batch. Dropout numbers its elements as [group, row, token].
struct Tokens {
  Index first, vectors, in_batch;
};

using Dropouts = std::array<Dropout, 2>;

// In place, on one group's rows.
void feed_forward(const FeedForward& layer, const Dropouts& dropouts, Index group, Tokens tokens,
                  Rows<Vec> rows);

// Turns the output's gradient into the input's, and adds to the parameters'. Recomputes the hidden
// layer. Lanes past the last token must hold a gradient of zero.
void feed_forward_backward(const FeedForward& layer, const Dropouts& dropouts, Index group,
                           Tokens tokens, Rows<Vec> in, Rows<Vec> gradient,
                           const FeedForward& gradients);

}  // namespace tsfast
