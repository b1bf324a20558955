#include "moderntcn/large_kernel.h"

#include "core/transpose.h"

namespace tsfast {
namespace {

// Both convolutions of one vector of channels, a sample at a time.
struct Branches {
  Branches(const Signals& shape, const LargeKernel& layer, Index vector)
      : filters{Filter(shape, layer.branches[0].kernel, layer.branches[0].size, vector),
                Filter(shape, layer.branches[1].kernel, layer.branches[1].size, vector)},
        x(shape.length),
        y{Steps(shape.length), Steps(shape.length)} {}

  // y = the convolutions of x, less `centres`.
  void convolve(const std::array<Vec, 2>& centres) const {
    for (int j : {0, 1}) filters[j].apply(x, -centres[j], y[j]);
  }

  const Filter filters[2];
  const Steps x, y[2];
};

// Lane i is value(its channel, its feature).
template <class Value>
Vec gather(const Signals& shape, Index vector, Value value) {
  Vec lanes{};
  const Index first = shape.first_channel(vector), feature = first % shape.width;
  for (int lane = 0, count = shape.lanes(vector); lane < count; ++lane)
    lanes[lane] = value(first + lane, feature + lane);
  return lanes;
}

void read_taps(const Signals& shape, const LargeKernel::Branch& branch, Index vector, Vec* taps) {
  read_across(branch.kernel + shape.first_channel(vector) * branch.size, branch.size,
              shape.lanes(vector), branch.size, taps);
}

Index cycles_per_step(const LargeKernel& layer) {
  return (layer.branches[0].size + layer.branches[1].size) / 2 + 10;
}

}  // namespace

// Each sample is summed about its own mean in float32, and the samples are added up in double.
void measure_moments(const Signals& shape, const float* x, const LargeKernel& layer,
                     float* moments) {
  using Sums = std::array<std::array<double, kLanes>, kMoments>;
  std::vector<Sums> partial(shape.vectors() * shape.parts());
  const Index length = shape.length;
  shape.sweep(cycles_per_step(layer), [&](Index vector, Index part, Index begin, Index end) {
    const Branches branches(shape, layer, vector);
    const Vec *y0 = branches.y[0].get(), *y1 = branches.y[1].get();
    Sums sums{};
    for (Index sample = begin; sample < end; ++sample) {
      branches.x.read(shape, x, sample, vector);
      shape.prefetch(x, sample + 1, vector);
      branches.convolve({});
      Vec mean0{}, mean1{}, square0{}, square1{}, product{};
      for (Index n = 0; n < length; ++n) mean0 += y0[n], mean1 += y1[n];
      mean0 /= static_cast<float>(length), mean1 /= static_cast<float>(length);
      for (Index n = 0; n < length; ++n) {
        const Vec a = y0[n] - mean0, b = y1[n] - mean1;
        square0 += a * a, square1 += b * b, product += a * b;
      }
      for (int lane = 0; lane < kLanes; ++lane) {
        const double a = mean0[lane], b = mean1[lane];
        sums[kMean0][lane] += a, sums[kMean1][lane] += b;
        sums[kVariance0][lane] += a * a + static_cast<double>(square0[lane]) / length;
        sums[kVariance1][lane] += b * b + static_cast<double>(square1[lane]) / length;
        sums[kCovariance][lane] += a * b + static_cast<double>(product[lane]) / length;
      }
    }
    partial[vector * shape.parts() + part] = sums;
  });
  const Index parts = shape.parts();
  for (Index vector = 0; vector < shape.vectors(); ++vector) {
    for (int lane = 0, lanes = shape.lanes(vector); lane < lanes; ++lane) {
      double m[kMoments] = {};
      for (int i = 0; i < kMoments; ++i) {
        for (Index part = 0; part < parts; ++part) m[i] += partial[vector * parts + part][i][lane];
        m[i] /= std::max<Index>(shape.batch, 1);
      }
      m[kVariance0] = std::max(m[kVariance0] - m[kMean0] * m[kMean0], 0.0);
      m[kVariance1] = std::max(m[kVariance1] - m[kMean1] * m[kMean1], 0.0);
      m[kCovariance] -= m[kMean0] * m[kMean1];
      float* out = moments + shape.first_channel(vector) + lane;
      for (int i = 0; i < kMoments; ++i) out[i * shape.channels()] = m[i];
    }
  }
}

FoldedKernel::FoldedKernel(const Signals& shape, const LargeKernel& layer, const Norms& norms,
                           Vec* storage)
    : size_(layer.size()), taps_(storage) {
  parallel_ranges(shape.vectors(), 8 * size_ + 100, [&](Index begin, Index end) {
    const Scratch<Vec> kernel(size_);
    for (Index vector = begin; vector < end; ++vector) {
      Vec* taps = &taps_[vector * (size_ + 1)];
      std::fill_n(taps, size_, Vec{});
      for (int j : {0, 1}) {
        const Index size = layer.branches[j].size;
        read_taps(shape, layer.branches[j], vector, kernel.get());
        const Vec gain =
            gather(shape, vector, [&](Index c, Index d) { return norms.gain(j, c, d); });
        Vec* aligned = taps + taps_before(size_) - taps_before(size);
        for (Index k = 0; k < size; ++k) aligned[k] += gain * kernel[k];
      }
      taps[size_] = gather(shape, vector, [&](Index c, Index d) {
        return norms.at_centre(c, d) - norms.gain(0, c, d) * norms.centre(0, c) -
               norms.gain(1, c, d) * norms.centre(1, c);
      });
    }
  });
}

void FoldedKernel::apply(Index vector, const Steps& x, Index halo, const Steps& out) const {
  const Vec* taps = &taps_[vector * (size_ + 1)];
  slide(taps, size_, taps_before(size_) - halo, x, taps + size_, out.get(), out.length());
}

LargeKernelBackward::LargeKernelBackward(const Signals& shape, const LargeKernel& layer,
                                         const Norms& norms, Index shares, float* x_gradient)
    : shape_(shape),
      layer_(layer),
      norms_(norms),
      size_(layer.branches[0].size + layer.branches[1].size),
      x_gradient_(x_gradient),
      taps_(shape.vectors() * size_),
      factors_(shape.vectors()),
      sums_(shape, 3, shares) {
  parallel_for(shape.vectors(), 8 * size_ + 200, [&](Index vector) {
    Factors& factors = factors_[vector];
    for (int j : {0, 1}) {
      read_taps(shape, layer.branches[j], vector,
                &taps_[vector * size_ + j * layer.branches[0].size]);
      factors.centre[j] = gather(shape, vector, [&](Index c, Index) { return norms.centre(j, c); });
      factors.gain[j] =
          gather(shape, vector, [&](Index c, Index d) { return norms.gain(j, c, d); });
    }
    factors.at_centre =
        gather(shape, vector, [&](Index c, Index d) { return norms.at_centre(c, d); });
    for (Index share = 0; share < shares; ++share) std::fill_n(sums_.of(vector, share), 3, Vec{});
  });
}

void LargeKernelBackward::replay(Index vector, const Steps& x, Vec* memo, const Steps& out) const {
  const Index length = shape_.length;
  const Factors f = factors_[vector];
  for (int j : {0, 1}) {
    const Index size = layer_.branches[j].size;
    const Vec start = -f.centre[j];
    slide(&taps_[vector * size_ + j * layer_.branches[0].size], size, taps_before(size), x, &start,
          memo + j * length, length);
  }
  Vec* u = out.get();
  for (Index n = 0; n < length; ++n)
    u[n] = f.gain[0] * memo[n] + (f.gain[1] * memo[length + n] + f.at_centre);
}

void LargeKernelBackward::take_gradient(Index share, Index sample, Index vector,
                                        const Steps& gradient, const Vec* memo) const {
  const Index length = shape_.length;
  const int lanes = shape_.lanes(vector);
  const Vec* g = gradient.get();
  float* kept = x_gradient_ + shape_.offset(sample, vector);
  Vec with_first{}, with_second{}, alone{};
  for (Index n = 0; n < length; ++n) {
    with_first += g[n] * memo[n], with_second += g[n] * memo[length + n], alone += g[n];
    store(kept + n * lanes, g[n], lanes);
  }
  Vec* sums = sums_.of(vector, share);
  sums[0] += with_first, sums[1] += with_second, sums[2] += alone;
}

void LargeKernelBackward::finish(const float* x, const float* residual,
                                 const LargeKernel& gradients) const {
  const Signals& shape = shape_;
  const Index length = shape.length;
  std::vector<float> sums(3 * shape.channels());
  sums_.total(sums.data());
  const std::vector<Slopes> slopes = norms_.backward(sums.data(), gradients);

  const PartialSums kernels[2] = {PartialSums(shape, layer_.branches[0].size, shape.parts()),
                                  PartialSums(shape, layer_.branches[1].size, shape.parts())};
  shape.sweep(3 * cycles_per_step(layer_), [&](Index vector, Index part, Index begin, Index end) {
    const Branches branches(shape, layer_, vector);
    const Steps result(length);
    const int lanes = shape.lanes(vector);
    Vec factor[2][4];
    for (int j : {0, 1}) {
      for (int i : {0, 1})
        factor[j][i] =
            gather(shape, vector, [&](Index c, Index) { return slopes[c].of_branch[j][i]; });
      factor[j][2] =
          gather(shape, vector, [&](Index c, Index) { return slopes[c].of_gradient[j]; });
      factor[j][3] = gather(shape, vector, [&](Index c, Index) { return slopes[c].constant[j]; });
    }
    Vec *y0 = branches.y[0].get(), *y1 = branches.y[1].get();
    for (Index sample = begin; sample < end; ++sample) {
      // One prefetch before each convolution, which hides it.
      const float* kept = x_gradient_ + shape.offset(sample, vector);
      branches.x.read(shape, x, sample, vector);
      shape.prefetch(x_gradient_, sample, vector);
      branches.convolve(factors_[vector].centre);
      for (Index n = 0; n < length; ++n) {
        const Vec a = y0[n], b = y1[n], g = load(kept + n * lanes, lanes);
        y0[n] = factor[0][0] * a + (factor[0][1] * b + (factor[0][2] * g + factor[0][3]));
        y1[n] = factor[1][0] * a + (factor[1][1] * b + (factor[1][2] * g + factor[1][3]));
      }
      shape.prefetch(residual, sample, vector);
      for (int j : {0, 1}) branches.filters[j].add_kernel_gradient(branches.y[j], branches.x);
      result.read(shape, residual, sample, vector);
      shape.prefetch(x, sample + 1, vector);
      for (int j : {0, 1}) branches.filters[j].add_input_gradient(branches.y[j], result);
      result.write(shape, x_gradient_, sample, vector);
    }
    for (int j : {0, 1})
      std::copy_n(branches.filters[j].kernel_gradient(), layer_.branches[j].size,
                  kernels[j].of(vector, part));
  });
  for (int j : {0, 1}) kernels[j].total(gradients.branches[j].kernel);
}

}  // namespace tsfast
