// Ancestral sampling from a stacked LSTM that reads its own earlier values.
#pragma once

#include <vector>

#include "deepar/draws.h"
#include "deepar/lstm.h"

namespace tsfast {

struct Autoregression {
  Index hidden, features;
  std::vector<Index> lags;  // The first layer reads these earlier values, and then the features.
  std::vector<LstmParameters> layers;
  const float *head_weight, *head_bias;  // [outputs, hidden] and [outputs]
  Likelihood likelihood;
  Floors floors;
};

struct Histories {
  Index batch, reach, steps;  // Only the lags read the first `reach` values.
  const float* values;        // [batch, reach + steps], scaled, and NaN where one is to be drawn.
  const float* features;      // [batch, steps, features]
  const float* scales;        // [batch]: counts are drawn whole, and divided by these.
  const Index* seeds;         // [batch]
};

// out [batch, kept, paths] is the last steps of each path, scaled. A series is run once up to its
// first gap, with other series in the other lanes, and from there with its paths along the lanes.
void sample_paths(const Autoregression& model, const Histories& histories, Index kept, Index paths,
                  float* out);

}  // namespace tsfast
