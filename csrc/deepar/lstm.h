// A stacked LSTM over whole sequences from a zero state, with samples along the lanes.
#pragma once

#include <vector>

#include "core/elementary.h"
#include "layers/dropout.h"

namespace tsfast {

// The parameters, or their gradients, in torch's layout: input, forget, cell and output gates.
struct LstmParameters {
  float *of_input, *of_hidden;  // [4 * hidden, inputs] and [4 * hidden, hidden]
  float* biases[2];             // [4 * hidden] each; they are added.
};

struct Lstm {
  Index batch, steps, inputs, hidden;
  const float* x;  // [batch, steps, inputs]
  std::vector<LstmParameters> layers;
  std::vector<Dropout> dropouts;  // After each layer but the last, on [steps, hidden, batch].
};

// The backward pass needs a tape of each unit's gates, cell and output. It is aligned as a vector
// is, and has the size [batch rounded up to this, layers, steps + 1, 6 * hidden].
constexpr Index kTapeSamples = 16;

// Activates a unit's gates, which lie `stride` apart, moves its cell on, and gives its output.
TSFAST_INLINE Vec advance_cell(Vec* gates, Index stride, Vec& cell) {
  const Vec in = sigmoid(gates[0]), forget = sigmoid(gates[stride]);
  const Vec candidate = tanh(gates[2 * stride]), out = sigmoid(gates[3 * stride]);
  gates[0] = in, gates[stride] = forget, gates[2 * stride] = candidate, gates[3 * stride] = out;
  cell = forget * cell + in * candidate;
  return out * tanh(cell);
}

// out is [batch, steps, hidden].
void lstm(const Lstm& network, float* out, float* tape);

// `x_gradient` may be null.
void lstm_backward(const Lstm& network, const float* tape, const float* gradient, float* x_gradient,
                   const std::vector<LstmParameters>& gradients);

}  // namespace tsfast
