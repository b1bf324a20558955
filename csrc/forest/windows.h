// The mean, deviation and slope of many windows of a series.
//
// Every window contains a pivot, which it shares with many others. Moments are accumulated outwards
// from each pivot, and a window is the merger of one left and one right state. Nothing is ever
// subtracted from a running sum, so no value outside a window can cost it precision.
#pragma once

#include "core/memory.h"

namespace tsfast {

// Series lie along the lanes.
constexpr int kSeries = kLanes / 2;
using Doubles = double __attribute__((vector_size(sizeof(Vec))));

// Spare lanes repeat the last row.
template <class T>
void read_rows(const T* from, Index stride, int lanes, Index count, Doubles* to) {
  for (Index i = 0; i < count; ++i) {
    Doubles column{};
    TSFAST_UNROLL
    for (int lane = 0; lane < kSeries; ++lane)
      column[lane] = from[std::min(lane, lanes - 1) * stride + i];
    to[i] = column;
  }
}

// start <= pivot < end. `number` is the window's place among the features.
struct Interval {
  Index pivot, start, end, number;
};

// Sorted by pivot.
struct WindowPlan {
  const Interval* windows;
  Index count, length;

  Index features() const { return 3 * count; }
  Index cycles() const { return 40 * (count + length); }
};

// One thread's workspace, for kSeries series at a time.
class WindowScanner {
 public:
  explicit WindowScanner(const WindowPlan& plan);

  template <class T>
  void read(const T* series, Index stride, int lanes) {
    read_rows(series, stride, lanes, plan_.length, x_.get());
  }

  void features(Doubles* out);
  void backward(const Doubles* gradient, Doubles* out);

 private:
  // Of the values less the pivot's: their sum, their squared deviations, and their deviations'
  // products with those of their distances from the pivot.
  struct Moments {
    Doubles sum, squares, products;
  };
  struct Group {
    const Interval *begin, *end;
    Index pivot, first, last;
  };

  Group scan(const Interval* begin);
  Moments merged(const Interval& window) const;

  const WindowPlan plan_;
  Scratch<Doubles> x_;
  Scratch<Moments> outwards_;
  Scratch<double> reciprocal_;
};

// x is [rows, channels, length]. The result is [rows, channels * features], or its transpose.
template <class T>
void window_features(const WindowPlan& plan, Index rows, Index channels, const T* x, T* out,
                     bool transposed);

// x and out are [rows, length].
template <class T>
void window_features_backward(const WindowPlan& plan, Index rows, const T* x, const T* gradient,
                              T* out);

}  // namespace tsfast
