// What inference keeps between calls for one Inception layer.
#pragma once

#include <map>
#include <memory>

#include "timesnet/spectra.h"

namespace tsfast {

// A value: copies share immutable parts, so each call works on its own copy and needs no lock.
class KernelCache {
 public:
  // Whether reading this layer's spectra back is faster than making them again.
  static bool suits(const Inception& layer);

  // Starts over unless the layer's weights equal, byte for byte, those last seen. Nothing cheaper
  // is safe: writes through `.data` or NumPy leave no trace on a tensor.
  void refresh(const Inception& layer);

  const Taps& taps() const { return weights_->taps; }
  // The kernel's spectrum for each tiling, or null where there is no room for it.
  std::vector<const Spectra*> spectra(const std::vector<std::shared_ptr<const Tiling>>& tilings);
  Index bytes() const;

 private:
  struct Weights {
    Inception copy;
    Buffer<float> copy_memory;
    Taps taps;
    Buffer<Vec> taps_memory;
  };
  struct Entry {
    Spectra spectra;
    Buffer<Complex> memory;
  };
  std::shared_ptr<const Weights> weights_;
  std::map<Tiling::Key, std::shared_ptr<const Entry>> entries_;
};

}  // namespace tsfast
