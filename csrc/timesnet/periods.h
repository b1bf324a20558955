// Period selection: amplitude spectra, their strongest frequencies, and the amplitudes' gradient.
#pragma once

#include "core/simd.h"

namespace tsfast {

struct Series {
  const float* x;  // [batch, length, channels]
  Index batch, length, channels;
};

// spectrum[batch, length / 2 + 1] = the mean over channels of |DFT|. Quadratic in the length.
void amplitude_spectrum(const Series& series, float* spectrum);

// The k strongest of bins 1 and up, per sample or by the batch's mean, with each sample's own
// amplitudes. Amplitudes under noise_floor times a sample's peak become zero, ties go to the lower
// bin, and a sample whose spectrum is not finite has no say and gets NaN. Overwrites `spectrum`.
void strongest_frequencies(float* spectrum, Index batch, Index bins, Index k, bool per_sample,
                           float noise_floor, Index* frequencies, float* amplitudes);

void amplitudes_backward(const Series& series, Index k, const Index* frequencies,
                         const float* amplitudes, const float* gradient, float* x_gradient);

}  // namespace tsfast
