#include "layers/batch_norm.h"

#include <cmath>

namespace tsfast {

// `centre` and `variance` come in as the batch's.
void Affine::complete(const Norm& norm) {
  const Index count = centre.size();
  const double epsilon = norm.epsilon;
  inverse_deviation.assign(count, 1), gain.assign(count, 1);
  if (!norm.weight) return centre.assign(count, 0);
  if (norm.mean) {
    centre.assign(norm.mean, norm.mean + count);
    variance.assign(norm.variance, norm.variance + count);
  }
  for (Index c = 0; c < count; ++c)
    inverse_deviation[c] = 1 / std::sqrt(static_cast<float>(variance[c] + epsilon));
  for (Index c = 0; c < count; ++c) gain[c] = norm.weight[c] * inverse_deviation[c];
}

}  // namespace tsfast
