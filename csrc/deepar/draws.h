// Draws from the likelihoods of tsfast/nn/likelihoods.py. Each is a hash of a key and a counter.
#pragma once

#include "core/elementary.h"

namespace tsfast {

enum class Likelihood { kGaussian, kStudentT, kNegativeBinomial };

constexpr Index outputs_of(Likelihood likelihood) {
  return likelihood == Likelihood::kStudentT ? 3 : 2;
}

// Added to a deviation, a mean count and a shape.
struct Floors {
  float deviation, mean, shape;
};

// In each lane, the numbers that follow from a seed and a counter.
class Stream {
 public:
  Stream(Bits low, Bits high, Bits counter)
      : state_(mix(counter * kStep + low)), key_(mix(state_ ^ high) + counter) {}

  // Strictly between 0 and 1.
  TSFAST_INLINE Vec uniform() {
    const Bits bits = mix(mix(state_ += kStep) ^ key_);
    return (__builtin_convertvector((IntVec)(bits >> 9), Vec) + 0.5f) * 0x1p-23f;
  }

  // These two are polar methods: Box and Muller's, and Bailey's (1994).
  TSFAST_INLINE Vec normal() { return at_any_angle(-2 * log(uniform())); }
  TSFAST_INLINE Vec student(Vec freedom) {
    return at_any_angle(freedom * (exp2(-2 * kLog2e * log(uniform()) / freedom) - 1));
  }

  // With a mean of 1, by Marsaglia and Tsang (2000). It takes as many numbers as any lane needs, so
  // it must come last.
  Vec gamma(Vec shape) {
    const Vec boost = shape < 1 ? exp2(kLog2e * log(uniform()) / shape) : splat(1);
    const Vec d = (shape < 1 ? shape + 1 : shape) - 1.0f / 3, c = 1 / sqrt(9 * d);
    Vec result{}, waiting = splat(1);
    while (sum(waiting) > 0) {
      const Vec z = normal(), root = 1 + c * z, v = root * root * root;
      // From d = 1000 on, under one in 30,000 would be refused, and rounding would refuse more.
      const IntVec refused =
          (v < 1e-30f) | ((d < 1000) & (log(uniform()) > z * z / 2 + d * (1 - v + log(v))));
      result = waiting > 0 ? v : result;
      waiting = refused ? waiting : Vec{};
    }
    return result * boost * (d / shape);
  }

 private:
  static constexpr std::uint32_t kStep = 0x9e3779b1u;

  static TSFAST_INLINE Bits mix(Bits x) {
    x = (x ^ (x >> 16)) * 0x7feb352du;
    x = (x ^ (x >> 15)) * 0x846ca68bu;
    return x ^ (x >> 16);
  }
  TSFAST_INLINE Vec at_any_angle(Vec squared_radius) {
    return sqrt(at_least(squared_radius, Vec{})) * sin((uniform() - 0.5f) * 3.14159265f);
  }

  Bits state_;
  const Bits key_;
};

// A small count adds up probabilities until they pass `share`. A large one is the quantile at the
// normal `z`, by the expansion of Giles (2016), which is one off in under 1 of 1,000 draws.
inline Vec poisson(Vec rate, Vec share, Vec z) {
  constexpr float kLarge = 32;
  Vec count{}, chance = rate < kLarge ? exp2(-kLog2e * rate) : splat(1);
  for (float next = 1;; ++next) {
    share -= chance;
    const Vec more = (share > 0) & ((next <= rate) | (chance > 1e-7f)) ? splat(1) : Vec{};
    if (sum(more) == 0) break;
    count += more, chance *= more * rate * (1 / next);
  }
  const Vec root = sqrt(rate);
  const Vec quantile = rate + root * z + (z * z + 2) / 6 - z * (z * z + 2) / (72 * root);
  const Vec whole = quantile < 0x1p22f ? (quantile - 0.5f + kRounder) - kRounder : quantile;
  return rate < kLarge ? count : whole;
}

// From the network's outputs, which lie `stride` apart. A count is given as a share of `scale`.
inline Vec draw(Likelihood likelihood, const Floors& floors, const Vec* raw, Index stride,
                Vec scale, Stream random) {
  if (likelihood != Likelihood::kNegativeBinomial) {
    const Vec unit = likelihood == Likelihood::kGaussian
                         ? random.normal()
                         : random.student(2 + softplus(raw[2 * stride]));
    return raw[0] + (softplus(raw[stride]) + floors.deviation) * unit;
  }
  const Vec mean = scale * softplus(raw[0]) + floors.mean;
  const Vec shape = softplus(raw[stride]) / sqrt(scale) + floors.shape;
  const Vec share = random.uniform(), z = random.normal();
  return poisson(mean * random.gamma(1 / shape), share, z) / scale;
}

}  // namespace tsfast
