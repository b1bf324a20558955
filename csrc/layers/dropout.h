// Counter-based dropout: whether an element is kept is a hash of the seed and its index, so no mask
// is stored and no split of the work changes the result. tsfast/ops/dropout.py has the same hash.
#pragma once

#include <cmath>

#include "core/simd.h"

namespace tsfast {

class Dropout {
 public:
  Dropout() = default;
  Dropout(double probability, Index seed)
      : active_(probability > 0),
        offset_(seed),
        key_(seed >> 32),
        threshold_(std::min(std::floor(probability * 0x1p32), 0x1p32 - 1) - 0x1p31),
        scale_(probability < 1 ? 1 / (1 - probability) : 0) {}

  bool active() const { return active_; }

  // What the elements from `index` on are multiplied by. Indices count modulo 2^32.
  TSFAST_INLINE Vec factors(Index index) const {
    constexpr std::uint32_t kStep = 0x9e3779b1u;
    Bits hash = (Bits)kLaneNumbers * kStep + (static_cast<std::uint32_t>(index) * kStep + offset_);
    hash = (hash ^ (hash >> 14)) * 0x7feb352du;
    hash = (hash ^ (hash >> 13) ^ key_) * 0x846ca68bu;
    return (IntVec)hash >= threshold_ ? splat(scale_) : Vec{};
  }

 private:
  bool active_ = false;
  std::uint32_t offset_ = 0, key_ = 0;
  std::int32_t threshold_ = 0;
  float scale_ = 1;
};

void drop_out(Dropout dropout, const float* in, Index count, float* out);

}  // namespace tsfast
