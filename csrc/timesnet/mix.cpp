#include "timesnet/mix.h"

#include <cmath>

#include "core/gelu.h"
#include "core/parallel.h"

namespace tsfast {
namespace {

// One sample folded at one of its distinct periods.
struct Branch {
  Index sample, period;
  float weight;
  Index hidden_offset, hidden_size;  // In floats. Padding cells are part of the hidden image.
};

std::vector<float> mixing_weights(const Mixture& m) {
  std::vector<float> weights(m.amplitudes, m.amplitudes + m.batch * m.branches);
  for (auto row = weights.begin(); row != weights.end(); row += m.branches) {
    const float largest = *std::max_element(row, row + m.branches);
    float total = 0;
    for (Index i = 0; i < m.branches; ++i) total += row[i] = std::exp(row[i] - largest);
    for (Index i = 0; i < m.branches; ++i) row[i] /= total;
  }
  return weights;
}

class WorkList {
 public:
  explicit WorkList(const Mixture& m) : weights(mixing_weights(m)), length_(m.length) {
    for (Index sample = 0; sample < m.batch; ++sample) {
      starts_.push_back(branches.size());
      const Index* periods = m.periods + sample * m.branches;
      for (Index i = 0; i < m.branches; ++i) {
        if (std::find(periods, periods + i, periods[i]) != periods + i) continue;
        float weight = 0;
        for (Index j = i; j < m.branches; ++j)
          if (periods[j] == periods[i]) weight += weights[sample * m.branches + j];
        if (weight < m.negligible) continue;
        const Index size = ceil_div(length_, periods[i]) * periods[i] * m.first.outputs;
        branches.push_back({sample, periods[i], weight, hidden_size, size});
        hidden_size += vectors_for(size) * kLanes;
      }
    }
    starts_.push_back(branches.size());
  }

  Index size() const { return branches.size(); }
  Index begin(Index sample) const { return starts_[sample]; }
  Index end(Index sample) const { return starts_[sample + 1]; }

  // The branches by period. image(branch, its index) says where each one's data lies.
  template <class MakeImage>
  std::vector<ImageGroup> groups(bool into_hidden, MakeImage image) const {
    std::vector<ImageGroup> groups;
    for (Index i = 0; i < size(); ++i) {
      const Index period = branches[i].period;
      auto group = std::find_if(groups.begin(), groups.end(),
                                [&](const ImageGroup& g) { return g.width == period; });
      if (group == groups.end()) {
        const Index height = ceil_div(length_, period), cells = height * period;
        group = groups.insert(
            group,
            {height, period, into_hidden ? length_ : cells, into_hidden ? cells : length_, {}});
      }
      group->images.push_back(image(branches[i], i));
    }
    return groups;
  }

  std::vector<float> weights;  // [batch, branches], before equal periods are merged.
  std::vector<Branch> branches;
  Index hidden_size = 0;

 private:
  Index length_;
  std::vector<Index> starts_;
};

// out = residual + each sample's series, weighted or not, added in a fixed order.
void add_branches(const Mixture& m, const WorkList& work, const float* residual,
                  const float* series, bool weighted, float* out) {
  const Index size = m.length * m.first.inputs;
  parallel_for(m.batch, 8 * vectors_for(size), [&](Index sample) {
    const Index begin = work.begin(sample), end = work.end(sample);
    const Branch* branches = work.branches.data();
    for_each_vector(size, [&](Index offset, int lanes) {
      Vec total{};
      for (Index i = begin; i < end; ++i)
        total += (weighted ? branches[i].weight : 1.0f) * load(series + i * size + offset, lanes);
      const Index at = sample * size + offset;
      store(out + at, load(residual + at, lanes) + total, lanes);
    });
  });
}

// sums[sample, vector] = the sum of a gradient over time.
void sum_over_time(const Mixture& m, const float* gradient, Vec* sums) {
  const Index channels = m.first.inputs, vectors = vectors_for(channels);
  parallel_for(m.batch, 2 * m.length * vectors, [&](Index sample) {
    for_each_vector(channels, [&](Index offset, int lanes) {
      Vec total{};
      for (Index t = sample * m.length; t < (sample + 1) * m.length; ++t)
        total += load(gradient + t * channels + offset, lanes);
      sums[sample * vectors + offset / kLanes] = total;
    });
  });
}

// A branch's hidden image as whole vectors, the last one padded with zeros.
Vec* vectors_of(float* hidden, const Branch& branch) {
  float* image = hidden + branch.hidden_offset;
  std::fill(image + branch.hidden_size, image + vectors_for(branch.hidden_size) * kLanes, 0.0f);
  return reinterpret_cast<Vec*>(image);
}

// Turns the gradient of an unweighted branch's activations into that of its weighted
// pre-activations. Returns <gradient, activations>.
double through_gelu(const Branch& branch, float* before, float* gradient) {
  constexpr Index kRun = 64;  // Short float32 sums, added up in double.
  Vec *x = vectors_of(before, branch), *g = vectors_of(gradient, branch);
  double response = 0;
  split_evenly(vectors_for(branch.hidden_size), kRun, [&](Index first, Index count) {
    Vec slopes[kRun], total{};
    std::fill_n(slopes, count, splat(branch.weight));
    apply_gelu(x + first, slopes, count);
    for (Index i = 0; i < count; ++i)
      total += g[first + i] * x[first + i], g[first + i] *= slopes[i];
    response += sum(total);
  });
  return response;
}

// `responses` are the gradients of the branches' weights. A skipped period gets none.
void through_softmax(const Mixture& m, const WorkList& work, const std::vector<double>& responses,
                     float* gradient) {
  std::fill_n(gradient, m.batch * m.branches, 0.0f);
  for (Index sample = 0; sample < m.batch; ++sample) {
    double mean = 0, total = 0;
    for (Index i = work.begin(sample); i < work.end(sample); ++i)
      mean += work.branches[i].weight * responses[i], total += work.branches[i].weight;
    for (Index i = work.begin(sample); i < work.end(sample); ++i) {
      for (Index slot = sample * m.branches; slot < (sample + 1) * m.branches; ++slot)
        if (m.periods[slot] == work.branches[i].period)
          gradient[slot] = work.weights[slot] * (responses[i] - mean / total);
    }
  }
}

}  // namespace

void mix_periods(const Mixture& m, KernelCache* first_cache, KernelCache* second_cache,
                 float* out) {
  const WorkList work(m);
  const Index size = m.length * m.first.inputs;
  const Scratch<float> hidden(work.hidden_size), series(work.size() * size);
  const auto into_hidden = [&](const Branch& b, Index) {
    return Image{m.x + b.sample * size, &hidden[b.hidden_offset], nullptr};
  };
  const auto into_series = [&](const Branch& b, Index i) {
    return Image{&hidden[b.hidden_offset], &series[i * size], nullptr};
  };
  convolve(m.first, work.groups(true, into_hidden), Write::kGelu, first_cache);
  convolve(m.second, work.groups(false, into_series), Write::kAssign, second_cache);
  add_branches(m, work, m.x, series.get(), true, out);
}

// The second layer runs backward on the unweighted gradient and weighted activations. That gives
// its kernels' gradients as they are, and a mixing weight's without the branch's output:
// <g, second(h)> = <second^T(g), h> + <g, bias>. Only its bias's gradient must be weighted anew.
void mix_periods_backward(const Mixture& m, const float* out_gradient,
                          const MixtureGradients& gradients) {
  const WorkList work(m);
  const Index channels = m.first.inputs, size = m.length * channels;
  const Index gelu_cycles = 16 * vectors_for(m.length * m.first.outputs);
  const Scratch<float> before(work.hidden_size), hidden(work.hidden_size);

  const auto into_before = [&](const Branch& b, Index) {
    return Image{m.x + b.sample * size, &before[b.hidden_offset], nullptr};
  };
  convolve(m.first, work.groups(true, into_before), Write::kAssign, nullptr);
  parallel_for(work.size(), gelu_cycles, [&](Index i) {
    const Branch b = work.branches[i];
    const Vec* from = vectors_of(before.get(), b);
    Vec* to = vectors_of(hidden.get(), b);
    split_evenly(vectors_for(b.hidden_size), 64, [&](Index first, Index count) {
      apply_gelu(std::copy_n(from + first, count, to + first) - count, count);
      for (Index at = first; at < first + count; ++at) to[at] *= b.weight;
    });
  });

  const auto through_second = [&](const Branch& b, Index) {
    float* activations = &hidden[b.hidden_offset];
    return Image{activations, const_cast<float*>(out_gradient) + b.sample * size, activations};
  };
  convolve_backward(m.second, work.groups(false, through_second), gradients.second);

  const Index vectors = vectors_for(channels);
  std::vector<Vec> bias(vectors), sums(m.batch * vectors);
  merge_biases(m.second, bias.data());
  sum_over_time(m, out_gradient, sums.data());
  if (gradients.second) {
    std::vector<Vec> weighted(vectors);
    for (const Branch& b : work.branches)
      for (Index v = 0; v < vectors; ++v) weighted[v] += b.weight * sums[b.sample * vectors + v];
    split_bias_gradient(weighted.data(), *gradients.second);
  }

  std::vector<double> responses(work.size());
  parallel_for(work.size(), 2 * gelu_cycles, [&](Index i) {
    const Branch b = work.branches[i];
    responses[i] = through_gelu(b, before.get(), hidden.get());
    for (Index v = 0; v < vectors; ++v) responses[i] += sum(bias[v] * sums[b.sample * vectors + v]);
  });
  through_softmax(m, work, responses, gradients.amplitudes);

  // The pre-activations are spent, and usually leave room for the branches' input gradients.
  const bool fits = work.size() * size <= work.hidden_size;
  const Scratch<float> extra(fits ? 0 : work.size() * size);
  float* series = fits ? before.get() : extra.get();
  const auto through_first = [&](const Branch& b, Index i) {
    return Image{m.x + b.sample * size, &hidden[b.hidden_offset], series + i * size};
  };
  convolve_backward(m.first, work.groups(true, through_first), gradients.first);
  add_branches(m, work, out_gradient, series, false, gradients.x);
}

}  // namespace tsfast
