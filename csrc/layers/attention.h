// Multi-head attention with dropout on its probabilities, which are never stored.
//
// Queries lie along the lanes, so that the softmax needs no sum across them and heads of any width
// fill the vectors.
#pragma once

#include "layers/dropout.h"

namespace tsfast {

struct Attention {
  Index batch, heads, queries, keys, key_width, value_width;
  const float *query, *key, *value;  // [batch, tokens, heads, width]
  float scale;
  Dropout dropout;    // On [batch, heads, keys, queries].
  const float* bias;  // In that shape too, added to the scaled scores; or null.
};

void attend(const Attention& attention, float* out);

void attend_backward(const Attention& attention, const float* gradient, float* query_gradient,
                     float* key_gradient, float* value_gradient, float* bias_gradient);

}  // namespace tsfast
