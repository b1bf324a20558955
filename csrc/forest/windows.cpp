#include "forest/windows.h"

#include "core/parallel.h"

namespace tsfast {
namespace {

TSFAST_INLINE Doubles root(Doubles value) {
#if defined(__AVX512F__)
  return _mm512_maskz_sqrt_pd(0xff, value);
#elif defined(__AVX2__)
  return _mm256_sqrt_pd(value);
#else
  return Doubles{__builtin_sqrt(value[0]), __builtin_sqrt(value[1])};
#endif
}

// The reciprocal of the sum of squared deviations of n consecutive steps.
TSFAST_INLINE double per_time_spread(double n) { return n > 1 ? 12 / (n * (n * n - 1)) : 0; }

template <class T>
void write_rows(const Doubles* from, Index count, T* to, Index stride, int lanes) {
  constexpr Index kStretch = 64;  // Stays in the nearest cache while each lane is taken from it.
  for (Index begin = 0; begin < count; begin += kStretch)
    for (int lane = 0; lane < lanes; ++lane)
      for (Index i = begin; i < std::min(count, begin + kStretch); ++i)
        to[lane * stride + i] = from[i][lane];
}

// Calls body(scanner, features, first row, lanes) for each block of rows.
template <class Body>
void for_each_block(const WindowPlan& plan, Index rows, Index channels, Body body) {
  parallel_ranges(ceil_div(rows, kSeries), channels * plan.cycles(), [&](Index begin, Index end) {
    WindowScanner scanner(plan);
    const Scratch<Doubles> features(plan.features());
    for (Index row = begin * kSeries; row < end * kSeries; row += kSeries)
      body(scanner, features.get(), row, static_cast<int>(std::min<Index>(kSeries, rows - row)));
  });
}

}  // namespace

WindowScanner::WindowScanner(const WindowPlan& plan)
    : plan_(plan), x_(plan.length), outwards_(plan.length), reciprocal_(plan.length + 1) {
  reciprocal_[0] = 0;
  for (Index n = 1; n <= plan.length; ++n) reciprocal_[n] = 1.0 / n;
}

// Fills `outwards_` as far as the windows of one pivot reach.
WindowScanner::Group WindowScanner::scan(const Interval* begin) {
  Group group{begin, begin, begin->pivot, begin->pivot, begin->pivot};
  for (; group.end < plan_.windows + plan_.count && group.end->pivot == group.pivot; ++group.end) {
    group.first = std::min(group.first, group.end->start);
    group.last = std::max(group.last, group.end->end - 1);
  }
  const Doubles *x = x_.get(), anchor = x[group.pivot];
  const double* reciprocal = reciprocal_.get();
  Moments* outwards = outwards_.get();
  const auto walk = [&](Index t, Index direction, Index steps) {
    Moments m{};
    for (Index seen = 0; seen < steps; ++seen, t += direction) {
      const Doubles value = x[t] - anchor, surprise = value - m.sum * reciprocal[seen];
      m.sum += value;
      m.squares += surprise * surprise * (seen * reciprocal[seen + 1]);
      m.products += surprise * (0.5 * seen);
      outwards[t] = m;
    }
  };
  walk(group.pivot - 1, -1, group.pivot - group.first);
  walk(group.pivot, 1, group.last + 1 - group.pivot);
  return group;
}

TSFAST_INLINE WindowScanner::Moments WindowScanner::merged(const Interval& window) const {
  const Index before = window.pivot - window.start, after = window.end - window.pivot;
  const Moments& right = outwards_[window.end - 1];
  if (before == 0) return right;
  const Moments& left = outwards_[window.start];
  const Doubles step = right.sum * reciprocal_[after] - left.sum * reciprocal_[before];
  const double pairs = static_cast<double>(before) * after;
  return {left.sum + right.sum,
          left.squares + right.squares + step * step * (pairs * reciprocal_[before + after]),
          right.products - left.products + step * (0.5 * pairs)};
}

void WindowScanner::features(Doubles* out) {
  for (const Interval* window = plan_.windows; window < plan_.windows + plan_.count;) {
    for (const Group group = scan(window); window < group.end; ++window) {
      const Moments m = merged(*window);
      const Index n = window->end - window->start;
      Doubles* own = out + 3 * window->number;
      own[0] = x_[group.pivot] + m.sum * reciprocal_[n];
      own[1] = root(m.squares * reciprocal_[n]);
      own[2] = m.products * per_time_spread(n);
    }
  }
}

// A window's gradient is linear in each step's value and time. Its coefficients are left at the
// window's two ends, and summed on the way in to the pivot.
void WindowScanner::backward(const Doubles* gradient, Doubles* out) {
  struct Line {
    Doubles constant, per_value, per_step;
    void add(const Line& other) {
      constant += other.constant, per_value += other.per_value, per_step += other.per_step;
    }
  };
  const Scratch<Line> ends(plan_.length);
  std::fill_n(out, plan_.length, Doubles{});
  for (const Interval* window = plan_.windows; window < plan_.windows + plan_.count;) {
    const Group group = scan(window);
    std::fill(&ends[group.first], &ends[group.last] + 1, Line{});
    for (; window < group.end; ++window) {
      const Moments m = merged(*window);
      const Index n = window->end - window->start;
      const Doubles* own = gradient + 3 * window->number;
      const double centre = 0.5 * (window->start + window->end - 1) - group.pivot;
      Line line;
      line.per_value = m.squares == 0 ? Doubles{} : own[1] / root(m.squares * double(n));
      line.per_step = own[2] * per_time_spread(n);
      line.constant = (own[0] - line.per_value * m.sum) * reciprocal_[n] - line.per_step * centre;
      ends[window->end - 1].add(line);
      if (window->start < group.pivot) ends[window->start].add(line);
    }
    const auto walk = [&](Index t, Index direction, Index stop) {
      for (Line sum{}; t != stop; t += direction) {
        sum.add(ends[t]);
        out[t] += sum.constant + sum.per_value * (x_[t] - x_[group.pivot]) +
                  sum.per_step * double(t - group.pivot);
      }
    };
    walk(group.first, 1, group.pivot);
    walk(group.last, -1, group.pivot - 1);
  }
}

template <class T>
void window_features(const WindowPlan& plan, Index rows, Index channels, const T* x, T* out,
                     bool transposed) {
  const Index count = plan.features();
  for_each_block(plan, rows, channels, [&](auto& scanner, Doubles* found, Index row, int lanes) {
    for (Index channel = 0; channel < channels; ++channel) {
      scanner.read(x + (row * channels + channel) * plan.length, channels * plan.length, lanes);
      scanner.features(found);
      if (!transposed) {
        write_rows(found, count, out + (row * channels + channel) * count, channels * count, lanes);
        continue;
      }
      for (Index i = 0; i < count; ++i)
        for (int lane = 0; lane < lanes; ++lane)
          out[(channel * count + i) * rows + row + lane] = found[i][lane];
    }
  });
}

template <class T>
void window_features_backward(const WindowPlan& plan, Index rows, const T* x, const T* gradient,
                              T* out) {
  const Index count = plan.features();
  for_each_block(plan, rows, 1, [&](auto& scanner, Doubles* given, Index row, int lanes) {
    const Scratch<Doubles> found(plan.length);
    scanner.read(x + row * plan.length, plan.length, lanes);
    read_rows(gradient + row * count, count, lanes, count, given);
    scanner.backward(given, found.get());
    write_rows(found.get(), plan.length, out + row * plan.length, plan.length, lanes);
  });
}

template void window_features(const WindowPlan&, Index, Index, const float*, float*, bool);
template void window_features(const WindowPlan&, Index, Index, const double*, double*, bool);
template void window_features_backward(const WindowPlan&, Index, const float*, const float*,
                                       float*);
template void window_features_backward(const WindowPlan&, Index, const double*, const double*,
                                       double*);

}  // namespace tsfast
