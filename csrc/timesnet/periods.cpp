#include "timesnet/periods.h"

#include <cmath>
#include <limits>
#include <numeric>

#include "core/memo.h"
#include "core/memory.h"
#include "core/parallel.h"
#include "timesnet/dft.h"

namespace tsfast {
namespace {

constexpr Index kColumns = 4;  // Vectors transformed together, to fill the product's registers.

// A power of two that brings a sample near 1, so that squares neither overflow nor vanish.
float unit_scale(const float* values, Index count) {
  Vec largest{};
  for_each_vector(count, [&](Index at, int lanes) {
    largest = at_least(largest, abs(load(values + at, lanes)));
  });
  float peak = 0;
  for (int lane = 0; lane < kLanes; ++lane) peak = std::max(peak, largest[lane]);
  return peak > 0 && std::isfinite(peak) ? std::ldexp(1.0f, -std::max(std::ilogb(peak), -126)) : 1;
}

// Indices of the k largest scores from index 1 on.
template <class Score>
void rank(const Score* scores, Index bins, Index k, Index* best) {
  Index kept = 0;
  for (Index bin = 1; bin < bins; ++bin) {
    if (kept == k && scores[bin] <= scores[best[k - 1]]) continue;
    Index at = kept < k ? kept++ : k - 1;
    for (; at > 0 && scores[best[at - 1]] < scores[bin]; --at) best[at] = best[at - 1];
    best[at] = bin;
  }
}

// Zeroes what is only rounding noise, or everything where the spectrum is not finite.
bool denoise(float* spectrum, Index bins, float noise_floor) {
  float peak = 0;
  bool finite = true;
  for (Index bin = 0; bin < bins; ++bin) {
    peak = std::max(peak, spectrum[bin]);
    finite &= std::isfinite(spectrum[bin]);
  }
  for (Index bin = 0; bin < bins; ++bin)
    spectrum[bin] = finite && spectrum[bin] >= noise_floor * peak ? spectrum[bin] : 0;
  return finite;
}

}  // namespace

void amplitude_spectrum(const Series& s, float* spectrum) {
  thread_local Memo<Index, Basis, 8> bases;
  const auto basis = bases.get(s.length, [&] { return Basis(s.length, s.length); });
  const Index vectors = vectors_for(s.channels), bins = basis->cosines;
  const Index samples_per_task = std::max<Index>(1, kColumns / vectors);
  const Index cycles = samples_per_task * vectors * s.length * (s.length / 4 + 16);
  parallel_for(ceil_div(s.batch, samples_per_task), cycles, [&](Index task) {
    const Index first = task * samples_per_task;
    const Index samples = std::min(samples_per_task, s.batch - first);
    const Scratch<Vec> pairs(s.length * kColumns), waves(basis->waves() * kColumns);
    const Scratch<Vec> totals(samples * bins);
    std::fill_n(totals.get(), samples * bins, Vec{});
    const Index size = s.length * s.channels;
    float scales[kColumns];
    for (Index i = 0; i < samples; ++i) scales[i] = unit_scale(s.x + (first + i) * size, size);

    for (Index begin = 0; begin < samples * vectors; begin += kColumns) {
      const Index columns = std::min(kColumns, samples * vectors - begin);
      for (Index j = 0; j < columns; ++j) {
        const Index i = (begin + j) / vectors, vector = (begin + j) % vectors;
        const float* x = s.x + (first + i) * size + vector * kLanes;
        const int lanes = lanes_in(s.channels, vector);
        for (Index t = 0; t < basis->sums; ++t) {
          const Vec low = load(x + t * s.channels, lanes) * scales[i];
          const Vec high = load(x + (s.length - 1 - t) * s.channels, lanes) * scales[i];
          pairs[t * columns + j] = high + low;
          if (t < basis->differences) pairs[(basis->sums + t) * columns + j] = high - low;
        }
      }
      basis->analyse(columns, {pairs.get(), columns, 1}, {waves.get(), columns, 1});
      for (Index j = 0; j < columns; ++j) {
        Vec* total = &totals[(begin + j) / vectors * bins];
        total[0] += abs(waves[j]);
        for (Index bin = 1; bin < bins; ++bin) {
          const Vec re = waves[bin * columns + j], im = waves[(bins + bin - 1) * columns + j];
          total[bin] += sqrt(re * re + im * im);
        }
      }
    }
    for (Index i = 0; i < samples; ++i) {
      const float factor = 1 / scales[i] / s.channels;
      for (Index bin = 0; bin < bins; ++bin)
        spectrum[(first + i) * bins + bin] = sum(totals[i * bins + bin]) * factor;
    }
  });
}

void strongest_frequencies(float* spectrum, Index batch, Index bins, Index k, bool per_sample,
                           float noise_floor, Index* frequencies, float* amplitudes) {
  std::vector<char> finite(batch);
  parallel_for(batch, 4 * bins, [&](Index sample) {
    finite[sample] = denoise(spectrum + sample * bins, bins, noise_floor);
    if (per_sample) rank(spectrum + sample * bins, bins, k, frequencies + sample * k);
  });
  if (!per_sample && batch > 0) {
    std::vector<double> pooled(bins);
    for (Index sample = 0; sample < batch; ++sample)
      for (Index bin = 0; bin < bins; ++bin) pooled[bin] += spectrum[sample * bins + bin];
    rank(pooled.data(), bins, k, frequencies);
    for (Index sample = 1; sample < batch; ++sample)
      std::copy_n(frequencies, k, frequencies + sample * k);
  }
  for (Index slot = 0; slot < batch * k; ++slot) {
    amplitudes[slot] = finite[slot / k] ? spectrum[slot / k * bins + frequencies[slot]]
                                        : std::numeric_limits<float>::quiet_NaN();
  }
}

// d|X| = (Re X cos + Im X sin) / |X| dx: two thin products with the chosen frequencies' waves.
void amplitudes_backward(const Series& s, Index k, const Index* frequencies,
                         const float* amplitudes, const float* gradient, float* x_gradient) {
  thread_local Memo<Index, std::vector<float>, 8> circles;
  const auto circle = circles.get(s.length, [&] {
    std::vector<float> points(2 * s.length);
    for (Index i = 0; i < s.length; ++i) {
      points[2 * i] = std::cos(2 * M_PI * i / s.length);
      points[2 * i + 1] = std::sin(2 * M_PI * i / s.length);
    }
    return points;
  });
  const Index vectors = vectors_for(s.channels), size = s.length * s.channels;
  parallel_for(s.batch, s.length * (4 * k + 8) * (vectors + 1), [&](Index sample) {
    const Scratch<float> waves(s.length * 2 * k);
    const Scratch<Vec> series(s.length * vectors), parts(2 * k * vectors);
    for (Index i = 0; i < k; ++i) {
      const Index frequency = frequencies[sample * k + i];
      for (Index t = 0, phase = 0; t < s.length; ++t) {
        for (Index part : {0, 1}) {
          waves[t * 2 * k + 2 * i + part] = (*circle)[2 * phase + part];
        }
        phase += frequency - (phase + frequency >= s.length ? s.length : 0);
      }
    }
    const auto for_each_cell = [&](auto visit) {
      for (Index t = 0; t < s.length; ++t) {
        for_each_vector(s.channels, [&](Index offset, int lanes) {
          visit(series[t * vectors + offset / kLanes], sample * size + t * s.channels + offset,
                lanes);
        });
      }
    };
    const float scale = unit_scale(s.x + sample * size, size);
    for_each_cell([&](Vec& cell, Index at, int lanes) { cell = load(s.x + at, lanes) * scale; });
    multiply(2 * k, vectors, s.length, {waves.get(), 1, 2 * k}, {series.get(), vectors, 1},
             {parts.get(), vectors, 1});
    for (Index i = 0; i < k; ++i) {
      const Index slot = sample * k + i;
      const float share = amplitudes[slot] == 0 ? 0 : gradient[slot] / s.channels;
      for (Index vector = 0; vector < vectors; ++vector) {
        Vec &re = parts[2 * i * vectors + vector], &im = parts[(2 * i + 1) * vectors + vector];
        const Vec magnitude = sqrt(re * re + im * im);
        const Vec factor = magnitude == 0 ? Vec{} : share / magnitude;
        re *= factor, im *= factor;
      }
    }
    multiply(s.length, vectors, 2 * k, {waves.get(), 2 * k, 1}, {parts.get(), vectors, 1},
             {series.get(), vectors, 1});
    for_each_cell([&](Vec& cell, Index at, int lanes) { store(x_gradient + at, cell, lanes); });
  });
}

}  // namespace tsfast
