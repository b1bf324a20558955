// What inference keeps between calls for one Inception layer.
#pragma once

#include <map>
#include <memory>

#include "timesnet/spectra.h"

namespace tsfast {

// A value: copies share immutable parts, so each call works on its own copy and needs no lock.
class KernelCache {
 public:
  KernelCache() = default;
  // For weights that never change: they are not compared again, and few spectra are kept.
  explicit KernelCache(const Inception& frozen);

  // Whether reading back what this keeps is faster than making it again.
  bool suits(const Inception& layer) const;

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
  struct Slot {
    std::shared_ptr<const Entry> entry;  // Null for a tiling that is only counted.
    Index uses = 0, last_used = 0;
  };
  bool make_room(Index bytes, Index uses);

  std::shared_ptr<const Weights> weights_;
  std::map<Tiling::Key, Slot> slots_;
  Index calls_ = 0, most_bytes_ = 32 << 20;
  bool frozen_ = false;
};

}  // namespace tsfast
