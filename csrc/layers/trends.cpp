#include "layers/trends.h"

#include "core/memory.h"
#include "core/parallel.h"

namespace tsfast {
namespace {

// A vector of channels of one sample.
struct Column {
  const float* x;
  float* out;
  Index stride;
  int lanes;
  TSFAST_INLINE Vec get(Index t) const { return load(x + t * stride, lanes); }
  TSFAST_INLINE void put(Index t, Vec value) const { store(out + t * stride, value, lanes); }
};

template <class Body>
void for_each_column(const Filtered& s, Body body) {
  const Index vectors = vectors_for(s.channels);
  parallel_for(s.batch * vectors, 8 * s.length, [&](Index task) {
    const Index at = task / vectors * s.length * s.channels + task % vectors * kLanes;
    body(Column{s.x + at, s.out + at, s.channels, lanes_in(s.channels, task % vectors)});
  });
}

}  // namespace

// Cut into blocks of one window, every window is the end of one block and the start of the next. So
// nothing is subtracted from a running sum, and a huge value or a NaN stays within its windows.
void moving_average(const Filtered& s, Index window) {
  const Index last = s.length - 1, before = (window - 1) / 2, after = window / 2;
  const Index back = std::min(s.adjoint ? after : before, last),
              ahead = std::min(s.adjoint ? before : after, last);
  const Index size = back + ahead + 1;
  const float share = 1.0f / window;
  for_each_column(s, [=](const Column column) {
    const Scratch<Vec> memory(size);
    Vec* endings = memory.get();
    const auto inside = [&](Index t) { return 0 <= t && t <= last ? column.get(t) : Vec{}; };
    const Vec first = column.get(0), final = column.get(last);
    for (Index block = 0; block <= last; block += size) {
      Vec total{};
      for (Index i = size - 1; i >= 0; --i) endings[i] = total += inside(block + i - back);
      total = Vec{};
      for (Index t = block; t <= std::min(block + size - 1, last); total += inside(++t + ahead)) {
        Vec value = endings[t - block] + total;
        if (!s.adjoint && t < before) value += first * float(before - t);
        if (!s.adjoint && t + after > last) value += final * float(t + after - last);
        column.put(t, value * share);
      }
    }
    for (const bool at_start : {true, false}) {
      if (!s.adjoint) break;
      const Index end = at_start ? 0 : last, reach = at_start ? before : after;
      Vec repeats{};
      for (Index i = 0; i < std::min(reach, s.length); ++i)
        repeats += column.get(at_start ? i : last - i) * float(reach - i);
      column.put(end, load(column.out + end * column.stride, column.lanes) + repeats * share);
    }
  });
}

void exponential_average(const Filtered& s, float alpha, float beta, bool holt) {
  const Index length = s.length;
  holt &= length > 1, beta = holt ? beta : 0;
  for_each_column(s, [=](const Column column) {
    if (!s.adjoint) {
      Vec level = column.get(0), slope = holt ? column.get(1) - level : Vec{};
      column.put(0, level);
      for (Index t = 1; t < length; ++t) {
        const Vec expected = level + slope, surprise = column.get(t) - expected;
        column.put(t, level = expected + alpha * surprise);
        if (holt) slope += alpha * beta * surprise;
      }
      return;
    }
    Vec of_level{}, of_slope{}, of_surprise{};
    for (Index t = length - 1; t > 0; --t) {
      of_level += column.get(t);
      column.put(t, of_surprise = alpha * (of_level + beta * of_slope));
      of_level -= of_surprise;
      if (holt) of_slope += of_level;
    }
    if (holt) column.put(1, of_surprise + of_slope);
    column.put(0, column.get(0) + of_level - of_slope);
  });
}

}  // namespace tsfast
