#include "layers/depthwise.h"

#include <array>

#include "core/transpose.h"

namespace tsfast {
namespace {

constexpr int kTile = Steps::kMargin;
constexpr int kTapsAtOnce = 4;
constexpr Index kRun = 512;  // Steps summed at a time, to bound the rounding.

template <int Outputs>
void slide_tile(const Vec* taps, const Vec* end, const Vec* x, const Vec* start, Vec* out) {
  Vec total[Outputs] = {};
  for (; end - taps >= kTapsAtOnce; taps += kTapsAtOnce, x += kTapsAtOnce) {
    Vec held[kTapsAtOnce];
    TSFAST_UNROLL
    for (int k = 0; k < kTapsAtOnce; ++k) held[k] = in_register(taps[k]);
    TSFAST_UNROLL
    for (int j = 0; j < Outputs + kTapsAtOnce - 1; ++j) {
      const Vec value = in_register(x[j]);
      TSFAST_UNROLL
      for (int k = 0; k < kTapsAtOnce; ++k)
        if (j - k >= 0 && j - k < Outputs) total[j - k] += held[k] * value;
    }
  }
  for (; taps < end; ++taps, ++x) {
    TSFAST_UNROLL
    for (int i = 0; i < Outputs; ++i) total[i] += *taps * x[i];
  }
  TSFAST_UNROLL
  for (int i = 0; i < Outputs; ++i) out[i] = total[i] + (start ? *start : out[i]);
}

template <int... Size>
constexpr auto tiles_by_size(std::integer_sequence<int, Size...>) {
  return std::array{&slide_tile<Size + 1>...};
}

}  // namespace

void slide(const Vec* taps, Index size, Index before, const Steps& x, const Vec* start, Vec* out,
           Index count) {
  static constexpr auto tiles = tiles_by_size(std::make_integer_sequence<int, kTile>{});
  split_evenly(count, kTile, [&](Index i, Index outputs) {
    const Index first = std::clamp<Index>(before - (i + outputs - 1), 0, size);
    const Index end = std::clamp<Index>(x.length() + before - i, first, size);
    const Vec* from = x.get() + (first < end ? i + first - before : 0);
    tiles[outputs - 1](taps + first, taps + end, from, start, out + i);
  });
}

Steps::Steps(Index length) : length_(length), memory_(length + 2 * kMargin) {
  std::fill_n(memory_.get(), kMargin, Vec{});
  std::fill_n(get() + length, kMargin, Vec{});
}

void Steps::read(const Signals& shape, const float* tensor, Index sample, Index vector) const {
  read_across(tensor + shape.offset(sample, vector), shape.length, shape.lanes(vector), length_,
              get());
}

void Steps::write(const Signals& shape, float* tensor, Index sample, Index vector) const {
  write_across(get(), length_, tensor + shape.offset(sample, vector), length_, shape.lanes(vector));
}

Filter::Filter(const Signals& shape, const float* weight, Index size, Index vector)
    : size_(size), memory_(3 * size) {
  if (size == 0) return;
  read_across(weight + shape.first_channel(vector) * size, size, shape.lanes(vector), size,
              memory_.get());
  std::reverse_copy(memory_.get(), &memory_[size], &memory_[size]);
  std::fill_n(&memory_[2 * size], size, Vec{});
}

void Filter::apply(const Steps& x, Vec bias, const Steps& out) const {
  slide(taps(), size_, taps_before(size_), x, &bias, out.get(), x.length());
}

void Filter::add_input_gradient(const Steps& gradient, const Steps& x_gradient) const {
  slide(&memory_[size_], size_, size_ - 1 - taps_before(size_), gradient, nullptr, x_gradient.get(),
        gradient.length());
}

void Filter::add_kernel_gradient(const Steps& gradient, const Steps& x) const {
  split_evenly(x.length(), kRun, [&](Index first, Index count) {
    slide(&gradient[first], count, taps_before(size_) - first, x, nullptr, &memory_[2 * size_],
          size_);
  });
}

PartialSums::PartialSums(const Signals& shape, Index size, Index parts)
    : shape_(shape), size_(size), parts_(parts), memory_(shape.vectors() * parts * size) {}

void PartialSums::total(float* out) const {
  for (Index vector = 0; out && vector < shape_.vectors(); ++vector) {
    Vec* sums = of(vector, 0);
    for (Index part = 1; part < parts_; ++part)
      for (Index k = 0; k < size_; ++k) sums[k] += of(vector, part)[k];
    write_across(sums, size_, out + shape_.first_channel(vector) * size_, size_,
                 shape_.lanes(vector));
  }
}

void depthwise(const Signals& shape, const float* x, const float* weight, Index size,
               const float* bias, float* out) {
  shape.sweep(size / 2 + 8, [&](Index vector, Index, Index begin, Index end) {
    const Filter filter(shape, weight, size, vector);
    const Vec start = bias ? load(bias + shape.first_channel(vector), shape.lanes(vector)) : Vec{};
    const Steps in(shape.length), result(shape.length);
    for (Index sample = begin; sample < end; ++sample) {
      in.read(shape, x, sample, vector);
      shape.prefetch(x, sample + 1, vector);
      filter.apply(in, start, result);
      result.write(shape, out, sample, vector);
    }
  });
}

void depthwise_backward(const Signals& shape, const float* x, const float* weight, Index size,
                        const float* gradient, float* x_gradient, float* weight_gradient,
                        float* bias_gradient) {
  const PartialSums kernel_sums(shape, size, shape.parts()), bias_sums(shape, 1, shape.parts());
  shape.sweep(size + 12, [&](Index vector, Index part, Index begin, Index end) {
    const Filter filter(shape, weight, size, vector);
    const Steps g(shape.length), steps(shape.length);
    Vec total{};
    for (Index sample = begin; sample < end; ++sample) {
      g.read(shape, gradient, sample, vector);
      split_evenly(shape.length, kRun, [&](Index first, Index count) {
        Vec run{};
        for (Index n = first; n < first + count; ++n) run += g[n];
        total += run;
      });
      if (weight_gradient) {
        steps.read(shape, x, sample, vector);
        shape.prefetch(x, sample + 1, vector);
        filter.add_kernel_gradient(g, steps);
      }
      if (x_gradient) {
        std::fill_n(steps.get(), shape.length, Vec{});
        shape.prefetch(gradient, sample + 1, vector);
        filter.add_input_gradient(g, steps);
        steps.write(shape, x_gradient, sample, vector);
      }
    }
    std::copy_n(filter.kernel_gradient(), size, kernel_sums.of(vector, part));
    *bias_sums.of(vector, part) = total;
  });
  kernel_sums.total(weight_gradient);
  bias_sums.total(bias_gradient);
}

}  // namespace tsfast
