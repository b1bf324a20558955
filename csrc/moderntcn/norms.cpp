#include "moderntcn/norms.h"

namespace tsfast {

Norms::Norms(const Signals& shape, const LargeKernel& layer, const float* moments)
    : shape_(shape), layer_(layer), moments_(layer.uses_batch() ? moments : nullptr) {
  const Index channels = shape.channels(), width = shape.width;
  for (int j : {0, 1}) {
    Affine& affine = branches_[j];
    affine.centre.resize(channels), affine.variance.resize(channels);
    for (Index c = 0; moments_ && c < channels; ++c)
      affine.centre[c] = moment(kMean0 + j, c), affine.variance[c] = covariance(j, j, c);
    affine.complete(layer.branches[j].norm);
  }

  features_.centre.resize(width), features_.variance.resize(width);
  const auto mean_of_sum = [&](Index c) {
    double mean = branch_biases(c);
    for (int j : {0, 1})
      mean += branches_[j].gain[c] * (moment(kMean0 + j, c) - branches_[j].centre[c]);
    return mean;
  };
  for (Index d = 0; layer.norm.uses_batch() && d < width; ++d) {
    double mean = 0, variance = 0;
    for (Index c = d; c < channels; c += width) mean += mean_of_sum(c) / shape.groups;
    for (Index c = d; c < channels; c += width) {
      variance += (mean_of_sum(c) - mean) * (mean_of_sum(c) - mean);
      for (int i : {0, 1})
        for (int j : {0, 1})
          variance += branches_[i].gain[c] * branches_[j].gain[c] * covariance(i, j, c);
    }
    features_.centre[d] = mean, features_.variance[d] = std::max(variance / shape.groups, 0.0);
  }
  features_.complete(layer.norm);
}

void Norms::report_statistics(float* statistics) const {
  const Index total = 2 * shape_.channels() + shape_.width;
  std::fill_n(statistics, 2 * total, 0.0f);
  const auto report = [&](const Affine& affine, const Norm& norm, double count) {
    for (std::size_t c = 0; c < affine.centre.size(); ++c, ++statistics) {
      if (!norm.uses_batch() || count == 0) continue;
      statistics[0] = affine.centre[c];
      statistics[total] = affine.variance[c] * count / (count - 1);
    }
  };
  const double count = shape_.batch * shape_.length;
  for (int j : {0, 1}) report(branches_[j], layer_.branches[j].norm, count);
  report(features_, layer_.norm, count * shape_.groups);
}

std::vector<Slopes> Norms::backward(const float* sums, const LargeKernel& gradients) const {
  const Index channels = shape_.channels(), width = shape_.width;
  const double count = std::max<Index>(shape_.batch * shape_.length, 1);
  std::vector<Slopes> slopes(channels);
  for (Index d = 0; d < width; ++d) {
    const double gain = features_.gain[d], inverse = features_.inverse_deviation[d];
    const auto offset = [&](Index c) { return branch_biases(c) - features_.centre[d]; };
    double of_bias = 0, of_weight = 0;
    for (Index c = d; c < channels; c += width) {
      of_bias += sums[3 * c + 2];
      of_weight += inverse * offset(c) * sums[3 * c + 2];
      for (int j : {0, 1}) of_weight += inverse * branches_[j].gain[c] * sums[3 * c + j];
    }
    gradients.norm.bias[d] = of_bias, gradients.norm.weight[d] = of_weight;

    // The sum's gradient is gain * g + level + tilt * (the sum, centred).
    const double share = layer_.norm.uses_batch() ? -gain / (count * shape_.groups) : 0;
    const double level = share * of_bias, tilt = share * inverse * of_weight;
    for (Index c = d; c < channels; c += width) {
      const double constant = level + tilt * offset(c);
      double slope[2], shift[2], mean_term = constant;
      for (int i : {0, 1}) {
        slope[i] = tilt * branches_[i].gain[c];
        shift[i] = moment(kMean0 + i, c) - branches_[i].centre[c];
        mean_term += slope[i] * shift[i];
      }
      const double total = gain * sums[3 * c + 2] + count * mean_term;
      for (int j : {0, 1}) {
        double response = gain * sums[3 * c + j] + count * mean_term * shift[j];
        for (int i : {0, 1}) response += count * slope[i] * covariance(i, j, c);
        const double own_gain = branches_[j].gain[c], own = branches_[j].inverse_deviation[c];
        const Norm& out = gradients.branches[j].norm;
        if (out.bias) out.bias[c] = total;
        if (out.weight) out.weight[c] = own * response;

        const double own_share = layer_.branches[j].norm.uses_batch() ? 1 / count : 0;
        Slopes& s = slopes[c];
        s.of_gradient[j] = own_gain * gain;
        s.constant[j] = own_gain * (constant - own_share * total);
        for (int i : {0, 1})
          s.of_branch[j][i] = own_gain * (slope[i] - (i == j) * own_share * own * own * response);
      }
    }
  }
  return slopes;
}

}  // namespace tsfast
