// Elementary functions of vectors, to an absolute or relative error of about 3e-7.
#pragma once

#include "core/simd.h"

namespace tsfast {

constexpr float kRounder = 12582912.0f;  // Adding 1.5 * 2^23 leaves round(x) in the low bits.
constexpr float kLog2e = 1.4426950409f, kLn2 = 0.6931471806f;

// Minimax for 2^x on [-0.5, 0.5], highest power first.
constexpr float kExp2[] = {1.326474226e-03f, 9.671517976e-03f, 5.550733757e-02f,
                           2.402224200e-01f, 6.931469776e-01f, 1.0f};

template <int Terms>
TSFAST_INLINE Vec polynomial(const float (&terms)[Terms], Vec x) {
  Vec y = splat(terms[0]);
  TSFAST_UNROLL
  for (int k = 1; k < Terms; ++k) y = y * x + terms[k];
  return y;
}

// Saturates at 2^-60 and 2^60, so that products of two stay normal numbers. Keeps NaN.
TSFAST_INLINE Vec exp2(Vec x) {
  x = at_most(at_least(x, splat(-60)), splat(60));
  const Vec shifted = x + (kRounder + 127);
  return polynomial(kExp2, x - (shifted - (kRounder + 127))) * (Vec)((Bits)shifted << 23);
}

// For positive normal numbers, by the series of atanh on a mantissa between sqrt(1/2) and sqrt(2).
TSFAST_INLINE Vec log(Vec x) {
  constexpr float kSeries[] = {2.0f / 9, 2.0f / 7, 2.0f / 5, 2.0f / 3, 2.0f};
  const IntVec exponent = (IntVec)((Bits)x - 0x3f3504f3) >> 23;
  const Vec mantissa = (Vec)((Bits)x - ((Bits)exponent << 23)), r = (mantissa - 1) / (mantissa + 1);
  return __builtin_convertvector(exponent, Vec) * kLn2 + r * polynomial(kSeries, r * r);
}

// For |x| <= pi / 2, by Taylor's series.
TSFAST_INLINE Vec sin(Vec x) {
  constexpr float kSeries[] = {-1.0f / 39916800, 1.0f / 362880, -1.0f / 5040,
                               1.0f / 120,       -1.0f / 6,     1};
  return x * polynomial(kSeries, x * x);
}

TSFAST_INLINE Vec sigmoid(Vec x) { return 1 / (1 + exp2(x * -kLog2e)); }
TSFAST_INLINE Vec tanh(Vec x) { return 2 / (1 + exp2(x * (-2 * kLog2e))) - 1; }
TSFAST_INLINE Vec softplus(Vec x) {
  const Vec small = exp2(abs(x) * -kLog2e);
  return at_least(x, Vec{}) + (small < 0.004f ? small * (1 - small / 2) : log(1 + small));
}

}  // namespace tsfast
