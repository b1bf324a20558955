#include "layers/contexts.h"

#include <cmath>

#include "core/memory.h"

namespace tsfast {
namespace {

// In separate partial sums, which the compiler keeps in a vector.
template <class Term>
TSFAST_INLINE double sum_of(Index count, Term term) {
  constexpr int kSums = 8;
  double sums[kSums] = {}, total = 0;
  Index t = 0;
  for (; t + kSums <= count; t += kSums)
    for (int i = 0; i < kSums; ++i) sums[i] += term(t + i);
  for (; t < count; ++t) total += term(t);
  for (double sum : sums) total += sum;
  return total;
}

}  // namespace

bool centre_contexts(const Contexts& c, bool apart, float* out, double* centres, double* scales) {
  const Index length = c.length, channels = c.channels, season = std::min(c.season, length);
  const Scratch<double> memory(length);
  double* x = memory.get();
  for (Index series = 0; series < c.batch * channels; ++series) {
    const Index first = series / channels * length * channels + series % channels;
    for (Index t = 0; t < length; ++t) x[t] = c.x[first + t * channels];
    const double mean = sum_of(length, [=](Index t) { return x[t]; }) / length;
    const double squares = sum_of(length, [=](Index t) { return (x[t] - mean) * (x[t] - mean); });
    const double deviation = std::sqrt(squares / length);
    if (!(deviation > 1e-13 * std::abs(mean) && std::abs(mean) + std::sqrt(squares) < c.largest))
      return false;
    const double changes =
        sum_of(length - season, [=](Index t) { return std::abs(x[t + season] - x[t]); });
    const double scale =
        std::max(changes / std::max<Index>(length - season, 1), c.least_share * deviation);
    const double inverse = 1 / scale;
    centres[series] = mean, scales[series] = scale;
    if (apart || channels == 1) {
      for (Index t = 0; t < length; ++t) out[series * length + t] = (x[t] - mean) * inverse;
    } else {
      for (Index t = 0; t < length; ++t) out[first + t * channels] = (x[t] - mean) * inverse;
    }
  }
  return true;
}

}  // namespace tsfast
