#pragma once

#include "bindings/array.h"
#include "layers/patches.h"

namespace tsfast {

// Takes a fused layer's arrays from one list, in order.
class Reader {
 public:
  explicit Reader(const std::vector<Floats>& arrays) : arrays_(arrays) {}

  const Floats& next() {
    require(position_ < arrays_.size(), "a layer has too few arrays");
    return arrays_[position_++];
  }

  // One array is a bias, two a norm on the batch's statistics, four one on running statistics.
  Norm norm(Index count, Index channels, double epsilon) {
    require(count == 0 || count == 1 || count == 2 || count == 4, "not the layout of a norm");
    Norm norm;
    norm.epsilon = epsilon;
    if (count >= 2) norm.weight = next().of({channels});
    if (count >= 1) norm.bias = next().of({channels});
    if (count == 4) norm.mean = next().of({channels}), norm.variance = next().of({channels});
    return norm;
  }

  // A weight, a bias and a norm.
  PatchParameters patch_map(Index norm_arrays, double epsilon) {
    const Floats& weight = next();
    const Index width = weight.shape[0];
    weight.rank == 3 ? weight.of({width, 1, weight.shape[2]}) : weight.of({width, weight.shape[1]});
    return {weight.data, next().of({width}), norm(norm_arrays, width, epsilon)};
  }

 private:
  const std::vector<Floats>& arrays_;
  std::size_t position_ = 0;
};

inline void require_alike(const std::vector<Floats>& gradients, const std::vector<Floats>& arrays) {
  require(gradients.size() == arrays.size(), "each array needs a gradient");
  for (std::size_t i = 0; i < arrays.size(); ++i) gradients[i].like(arrays[i]);
}

}  // namespace tsfast
