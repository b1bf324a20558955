// Batches of spectra, and the per-frequency products that make up a convolution and its gradients.
#pragma once

#include "timesnet/taps.h"
#include "timesnet/tiling.h"

namespace tsfast {

// [vector of channels][frequency][row]. A row is a tile of an image, or a row of a kernel.
struct Spectra {
  Complex* data;
  Index frequencies, rows, channels;

  // Odd, so that one row's frequencies do not all fall into the same cache sets.
  Index step() const { return rows | 1; }
  Index size() const { return vectors_for(channels) * frequencies * step(); }
  Complex* at(Index vector, Index row) const { return data + vector * frequencies * step() + row; }
  Panels matrix(Index frequency, Index vector = 0, Index row = 0) const {
    return {at(vector, row) + frequency * step(), frequencies * step()};
  }
};

// Spectra in scratch memory.
class TemporarySpectra : public Spectra {
 public:
  TemporarySpectra(const Tiling& tiling, Index rows, Index channels)
      : Spectra{nullptr, tiling.frequencies(), rows, channels}, memory_(size()) {
    data = memory_.get();
  }

 private:
  Scratch<Complex> memory_;
};

// Fills `out` with the kernel's spectrum from the given row and vector of columns on.
void analyse_kernel(const Tiling& tiling, const Taps& taps, Index row, Index vector,
                    const Spectra& out);

// out = in conj(kernel), from the kernel's whole spectrum.
void apply_kernel(const Spectra& in, const Spectra& kernel, const Spectra& out);
// The same, with the same bits, from slices of the spectrum made as they are needed.
void apply_kernel(const Tiling& tiling, const Spectra& in, const Taps& taps, const Spectra& out);

void add_kernel_gradient(const Tiling& tiling, const Spectra& in, const Spectra& out_gradient,
                         const Taps& gradient);

}  // namespace tsfast
