// The three BatchNorms of a block's depthwise half: one on each convolution, and one over the
// features on their sum. The two outputs' means, variances and covariance determine all three.
#pragma once

#include <array>
#include <vector>

#include "layers/batch_norm.h"
#include "layers/depthwise.h"

namespace tsfast {

// The parameters, or their gradients.
struct LargeKernel {
  struct Branch {
    float* kernel = nullptr;  // [channels, size]
    Index size = 0;           // 0 where there is no second branch.
    Norm norm;
  };
  std::array<Branch, 2> branches;
  Norm norm;

  Index size() const { return std::max(branches[0].size, branches[1].size); }
  bool uses_batch() const {
    return norm.uses_batch() || branches[0].norm.uses_batch() || branches[1].norm.uses_batch();
  }
};

// Rows of a matrix [kMoments, channels], about the batch's own means. Variances are biased.
enum Moment { kMean0, kMean1, kVariance0, kVariance1, kCovariance, kMoments };

// The gradient of convolution j is affine in the output's gradient g and in both centred
// convolutions y: of_gradient[j] * g + of_branch[j] . y + constant[j].
struct Slopes {
  double of_gradient[2], of_branch[2][2], constant[2];
};

class Norms {
 public:
  // `moments` is read only if a norm uses the batch.
  Norms(const Signals& shape, const LargeKernel& layer, const float* moments);

  // For channel c of feature d, the output is at_centre + the sum of gain(j) * (y_j - centre(j)).
  double centre(int j, Index c) const { return branches_[j].centre[c]; }
  double gain(int j, Index c, Index d) const { return branches_[j].gain[c] * features_.gain[d]; }
  double at_centre(Index c, Index d) const {
    return features_.gain[d] * (branch_biases(c) - features_.centre[d]) + layer_.norm.bias[d];
  }

  // Each norm's mean and unbiased variance: [2, the branches' channels, then the features].
  void report_statistics(float* statistics) const;

  // Writes the norms' gradients. `sums` is [channels, 3]: of g times each centred y, and of g.
  std::vector<Slopes> backward(const float* sums, const LargeKernel& gradients) const;

 private:
  double moment(int which, Index channel) const {
    return moments_ ? moments_[which * shape_.channels() + channel] : 0;
  }
  double covariance(int i, int j, Index channel) const {
    return moment(i == j ? kVariance0 + i : kCovariance, channel);
  }
  double branch_biases(Index channel) const {
    double total = 0;
    for (const auto& branch : layer_.branches)
      if (branch.norm.bias) total += branch.norm.bias[channel];
    return total;
  }

  const Signals shape_;
  const LargeKernel& layer_;
  const float* moments_;
  std::array<Affine, 2> branches_;
  Affine features_;
};

}  // namespace tsfast
