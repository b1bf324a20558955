#include "layers/patches.h"

#include <numeric>

#include "core/gemm.h"
#include "core/memory.h"
#include "core/parallel.h"

namespace tsfast {
namespace {

constexpr Index kParts = 16;  // Of the series, each with its own sum of the parameters' gradients.

// Calls visit(position in the patch, token, step of the series).
template <class Visit>
TSFAST_INLINE void for_each_cell(const PatchEmbedding& l, Visit visit) {
  const Index tokens = l.tokens, stride = l.stride, last = l.length - 1;
  const Index first = l.first_token * stride;
  for (Index p = 0; p < l.patch; ++p)
    for (Index n = 0; n < tokens; ++n) visit(p, n, std::min(first + n * stride + p, last));
}

// One row of tokens per position in the patch, then a row of ones for the bias.
class Patches {
 public:
  explicit Patches(const PatchEmbedding& layer)
      : vectors(vectors_for(layer.tokens)), layer_(layer), memory_((layer.patch + 1) * vectors) {
    std::fill_n(memory_.get(), (layer.patch + 1) * vectors, splat(1));
  }

  Vec* of(Index series) const {
    const float* x = layer_.x + series * layer_.length;
    float* cells = floats_of(memory_.get());
    const Index pitch = vectors * kLanes;
    for_each_cell(layer_, [=](Index p, Index n, Index t) { cells[p * pitch + n] = x[t]; });
    return memory_.get();
  }

  const Index vectors;

 private:
  const PatchEmbedding& layer_;
  Scratch<Vec> memory_;
};

Index cycles_per_series(const PatchEmbedding& l) {
  return l.width * (l.patch + 6) * vectors_for(l.tokens);
}

// In double throughout: neighbouring steps are so alike that the variance of a map of them can be
// a small difference of these figures.
void measure_moments(const PatchEmbedding& l, double* covariance) {
  double* mean = covariance + l.patch * l.patch;
  using Doubles = double __attribute__((vector_size(sizeof(Vec))));
  constexpr Index kWidth = kLanes / 2;
  const Index vectors = ceil_div(l.tokens, kWidth), depth = l.patch + 1, size = depth * depth;
  std::vector<double> sums(kParts * size);
  parallel_for(kParts, l.series * size * vectors / kParts + 1, [&](Index part) {
    const Scratch<Doubles> rows(depth * vectors), products(size);
    std::fill_n(rows.get(), depth * vectors, Doubles{});
    std::fill_n(products.get(), size, Doubles{});
    double* cells = reinterpret_cast<double*>(rows.get());
    const Index pitch = vectors * kWidth;
    std::fill_n(cells + l.patch * pitch, l.tokens, 1.0);
    for (Index s = l.series * part / kParts; s < l.series * (part + 1) / kParts; ++s) {
      const float* x = l.x + s * l.length;
      for_each_cell(l, [=](Index p, Index n, Index t) { cells[p * pitch + n] = x[t]; });
      for (Index i = 0; i < depth; ++i) {
        for (Index j = 0; j <= i; ++j) {
          Doubles total{};
          for (Index v = 0; v < vectors; ++v)
            total += rows[i * vectors + v] * rows[j * vectors + v];
          products[i * depth + j] += total;
        }
      }
    }
    for (Index at = 0; at < size; ++at)
      for (Index lane = 0; lane < kWidth; ++lane) sums[part * size + at] += products[at][lane];
  });
  const auto average = [&](Index i, Index j) {
    double total = 0;
    for (Index part = 0; part < kParts; ++part)
      total += sums[part * size + std::max(i, j) * depth + std::min(i, j)];
    return total / std::max<Index>(1, l.series * l.tokens);
  };
  for (Index i = 0; i < l.patch; ++i) mean[i] = average(i, l.patch);
  for (Index i = 0; i < l.patch; ++i)
    for (Index j = 0; j < l.patch; ++j)
      covariance[i * l.patch + j] = average(i, j) - mean[i] * mean[j];
}

// Row `row` of the moments times the weights of output d.
double project(const PatchEmbedding& l, const double* moments, Index row, Index d) {
  const float* weight = l.parameters.weight + d * l.patch;
  return std::inner_product(weight, weight + l.patch, moments + row * l.patch, 0.0);
}

Affine norm_of(const PatchEmbedding& l, const double* moments) {
  Affine affine;
  affine.centre.resize(l.width), affine.variance.resize(l.width);
  for (Index d = 0; l.parameters.norm.uses_batch() && d < l.width; ++d) {
    affine.centre[d] = l.parameters.bias[d] + project(l, moments, l.patch, d);
    for (Index p = 0; p < l.patch; ++p)
      affine.variance[d] += l.parameters.weight[d * l.patch + p] * project(l, moments, p, d);
    affine.variance[d] = std::max(affine.variance[d], 0.0);
  }
  affine.complete(l.parameters.norm);
  return affine;
}

// [patch + 1, width]: the map with the norm folded in, the biases last.
std::vector<float> folded(const PatchEmbedding& l, const Affine& affine) {
  const auto& [weight, bias, norm] = l.parameters;
  std::vector<float> factors((l.patch + 1) * l.width);
  for (Index d = 0; d < l.width; ++d) {
    for (Index p = 0; p < l.patch; ++p)
      factors[p * l.width + d] = affine.gain[d] * weight[d * l.patch + p];
    factors[l.patch * l.width + d] =
        affine.gain[d] * (bias[d] - affine.centre[d]) + (norm.bias ? norm.bias[d] : 0);
  }
  return factors;
}

// Calls body(part, series, its patches, its gradient) with both in whole vectors.
template <class Body>
void for_each_gradient(const PatchEmbedding& l, const float* gradient, Body body) {
  const Index tokens = l.tokens;
  parallel_for(kParts, l.series * cycles_per_series(l) / kParts + 1, [&](Index part) {
    const Patches patches(l);
    const Scratch<Vec> packed(l.width * patches.vectors);
    for (Index s = l.series * part / kParts; s < l.series * (part + 1) / kParts; ++s) {
      for (Index d = 0; d < l.width; ++d)
        pack(gradient + (s * l.width + d) * tokens, tokens, &packed[d * patches.vectors]);
      body(part, s, patches.of(s), packed.get());
    }
  });
}

}  // namespace

void embed_patches(const PatchEmbedding& l, float* out, float* statistics, double* moments) {
  const Index tokens = l.tokens, depth = l.patch + 1;
  const bool measured = l.parameters.norm.uses_batch();
  if (measured) measure_moments(l, moments);
  const Affine affine = norm_of(l, moments);
  const double count = l.series * tokens;
  for (Index d = 0; measured && count > 0 && d < l.width; ++d)
    statistics[d] = affine.centre[d],
    statistics[l.width + d] = affine.variance[d] * count / (count - 1);
  const std::vector<float> factors = folded(l, affine);
  parallel_ranges(l.series, cycles_per_series(l), [&](Index begin, Index end) {
    constexpr Index kRows = 24;
    const Patches patches(l);
    const Index vectors = patches.vectors;
    const Scratch<Vec> rows(kRows * vectors);
    for (Index series = begin; series < end; ++series) {
      const Vec* cells = patches.of(series);
      split_evenly(l.width, kRows, [&](Index first, Index count) {
        multiply(count, vectors, depth, {&factors[first], 1, l.width}, {cells, vectors, 1},
                 {rows.get(), vectors, 1});
        float* to = out + (series * l.width + first) * tokens;
        for (Index d = 0; d < count; ++d) unpack(&rows[d * vectors], tokens, to + d * tokens);
      });
    }
  });
}

void embed_patches_backward(const PatchEmbedding& l, const double* moments, const float* gradient,
                            float* x_gradient, const PatchParameters& gradients) {
  const Index depth = l.patch + 1, size = depth * l.width;
  const Index vectors = vectors_for(l.tokens), pitch = vectors * kLanes;
  std::vector<float> partial(kParts * size);
  for_each_gradient(l, gradient, [&](Index part, Index, Vec* patches, Vec* g) {
    add_dot_products(depth, l.width, pitch, {floats_of(patches), pitch}, {floats_of(g), pitch},
                     {&partial[part * size], l.width});
  });

  // With batch statistics a patch's gradient has a term that is affine in the patch itself.
  const float *weight = l.parameters.weight, *bias = l.parameters.bias;
  const Norm& norm = l.parameters.norm;
  const Affine affine = norm_of(l, moments);
  const double count = std::max<Index>(1, l.series * l.tokens);
  std::vector<double> sums(depth), feedback(l.patch * depth);
  for (Index d = 0; d < l.width; ++d) {
    const float* w = weight + d * l.patch;
    std::fill(sums.begin(), sums.end(), 0.0);
    for (Index at = 0; at < kParts * depth; ++at) sums[at % depth] += partial[at * l.width + d];
    const double total = sums[l.patch], offset = bias[d] - affine.centre[d];
    const double gain = affine.gain[d], inverse = affine.inverse_deviation[d];
    const double of_scale =
        inverse * std::inner_product(w, w + l.patch, sums.begin(), total * offset);
    if (gradients.norm.weight) gradients.norm.weight[d] = of_scale;
    if (gradients.norm.bias) gradients.norm.bias[d] = total;
    gradients.bias[d] = norm.uses_batch() ? 0 : gain * total;
    for (Index p = 0; p < l.patch; ++p) {
      if (norm.uses_batch()) {
        sums[p] -=
            total * moments[l.patch * l.patch + p] + inverse * of_scale * project(l, moments, p, d);
        const double share = gain * w[p] / count;
        for (Index q = 0; q < l.patch; ++q)
          feedback[p * depth + q] -= share * inverse * of_scale * w[q];
        feedback[p * depth + l.patch] -= share * (total + inverse * of_scale * offset);
      }
      gradients.weight[d * l.patch + p] = gain * sums[p];
    }
  }
  if (!x_gradient) return;

  const std::vector<float> factors = folded(l, affine), of_patch(feedback.begin(), feedback.end());
  for_each_gradient(l, gradient, [&](Index, Index s, Vec* patches, Vec* g) {
    const Scratch<Vec> spread(l.patch * vectors);
    const Strided<Vec> rows{spread.get(), vectors, 1};
    multiply(l.patch, vectors, l.width, {factors.data(), l.width, 1}, {g, vectors, 1}, rows);
    if (norm.uses_batch())
      multiply(l.patch, vectors, depth, {of_patch.data(), depth, 1}, {patches, vectors, 1}, rows,
               true);
    float *out = x_gradient + s * l.length, *cells = floats_of(spread.get());
    std::fill_n(out, l.length, 0.0f);
    for_each_cell(l, [=](Index p, Index n, Index t) { out[t] += cells[p * pitch + n]; });
  });
}

}  // namespace tsfast
