// The exact (erf) GELU, to float32 rounding: absolute error under 2e-7 * max(1, |x|).
#pragma once

#include "core/simd.h"

namespace tsfast {
namespace detail {

// Beyond this the normal tail is under 1e-10; clamping keeps exp2 away from denormals.
constexpr float kTailLimit = 6.5f;

// 2^x for -126 < x <= 0, from a minimax polynomial on [-0.5, 0.5].
TSFAST_INLINE Vec exp2(Vec x) {
  using Bits = std::uint32_t __attribute__((vector_size(sizeof(Vec))));
  constexpr float kRounder = 12582912.0f;  // Adding 1.5 * 2^23 leaves round(x) in the low bits.
  const Vec shifted = x + kRounder;
  const Vec f = x - (shifted - kRounder);
  Vec p = f * 1.326474226e-03f + 9.671517976e-03f;
  p = p * f + 5.550733757e-02f;
  p = p * f + 2.402224200e-01f;
  p = p * f + 6.931469776e-01f;
  p = p * f + 1.0f;
  return (Vec)((Bits)p + ((Bits)shifted << 23));
}

// P(Z > a) for 0 <= a <= kTailLimit, from a minimax polynomial for its logarithm.
TSFAST_INLINE Vec normal_tail(Vec a) {
  Vec p = a * 6.467275423e-06f - 3.618327891e-05f;
  p = p * a - 4.794681747e-04f;
  p = p * a + 7.477550964e-03f;
  p = p * a - 5.275293955e-02f;
  p = p * a - 4.591362601e-01f;
  p = p * a - 1.151111663e+00f;
  return exp2(p * a - 1.0f);
}

}  // namespace detail

TSFAST_INLINE Vec gelu(Vec x) {
  const Vec a = at_most(abs(x), splat(detail::kTailLimit));
  return at_least(x, Vec{}) - a * detail::normal_tail(a);
}

TSFAST_INLINE Vec gelu_slope(Vec x) {
  const Vec a = at_most(abs(x), splat(detail::kTailLimit));
  const Vec density = 0.3989422804f * detail::exp2(a * a * -0.7213475204f);
  const Vec slope_at_minus_a = detail::normal_tail(a) - a * density;
  return x > 0 ? 1.0f - slope_at_minus_a : slope_at_minus_a;
}

}  // namespace tsfast
