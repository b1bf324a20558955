#include "layers/standardise.h"

#include "core/memory.h"
#include "core/parallel.h"
#include "core/transpose.h"

namespace tsfast {
namespace {

// In short runs, whose rounding does not grow with the length.
template <class Term>
Vec mean_of(Index length, Term term) {
  constexpr Index kRun = 64;
  Vec total{};
  for (Index first = 0; first < length; first += kRun) {
    Vec run{};
    for (Index t = first; t < std::min(first + kRun, length); ++t) run += term(t);
    total += run;
  }
  return total / static_cast<float>(length);
}

}  // namespace

void standardise(const float* x, Index batch, Index length, Index channels, float epsilon,
                 float* out, float* mean, float* deviation) {
  const Index vectors = vectors_for(channels);
  parallel_ranges(batch * vectors, 10 * length, [=](Index begin, Index end) {
    const Scratch<Vec> memory(length);
    Vec* steps = memory.get();
    for (Index task = begin; task < end; ++task) {
      const Index sample = task / vectors, first = task % vectors * kLanes;
      const int lanes = lanes_in(channels, task % vectors);
      const float* in = x + sample * length * channels + first;
      // Measured from the first value, so that a high level costs no precision.
      const Vec origin = load(in, lanes);
      const Vec centre = mean_of(
          length, [&](Index t) { return steps[t] = load(in + t * channels, lanes) - origin; });
      const Vec variance = mean_of(length, [&](Index t) {
        const Vec centred = steps[t] -= centre;
        return centred * centred;
      });
      const Vec spread = sqrt(variance + epsilon), inverse = 1 / spread;
      for (Index t = 0; t < length; ++t) steps[t] *= inverse;
      const Index at = sample * channels + first;
      write_across(steps, length, out + at * length, length, lanes);
      store(mean + at, origin + centre, lanes);
      store(deviation + at, spread, lanes);
    }
  });
}

}  // namespace tsfast
