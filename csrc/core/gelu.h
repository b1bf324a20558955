// The exact (erf) GELU, to float32 rounding: absolute error under 2e-7 * max(1, |x|).
#pragma once

#include <cmath>

#include "core/elementary.h"

namespace tsfast {
namespace detail {

// Everything here takes N vectors in step, since one alone is a long chain of dependent operations.
#define TSFAST_EACH(N) TSFAST_UNROLL for (int i = 0; i < N; ++i)

// Beyond this the normal tail is under 2e-9.
constexpr float kTailLimit = 5.9f;

// normal_tail(a, tail, slope) gives P(Z > a) and, with Slope, the GELU's derivative at -a.
#if defined(__AVX512F__)

// A function on [0, kTailLimit] as 32 quartics: one permutation looks a coefficient up, which
// makes this twice as fast as the exponential.
class Piecewise {
 public:
  static constexpr float kPiecesPerUnit = 16.0f / 3;

  // Interpolates each piece at Chebyshev nodes, in Newton's form and then multiplied out.
  explicit Piecewise(double (*function)(double)) {
    for (int piece = 0; piece < 32; ++piece) {
      double node[kTerms], c[kTerms];
      for (int k = 0; k < kTerms; ++k) {
        node[k] = std::cos(M_PI * (k + 0.5) / kTerms) / 2;
        c[k] = function((piece + node[k]) / kPiecesPerUnit);
      }
      for (int order = 1; order < kTerms; ++order)
        for (int k = kTerms - 1; k >= order; --k)
          c[k] = (c[k] - c[k - 1]) / (node[k] - node[k - order]);
      for (int order = kTerms - 2; order >= 0; --order)
        for (int k = order; k < kTerms - 1; ++k) c[k] -= node[order] * c[k + 1];
      for (int k = 0; k < kTerms; ++k) terms_[k][piece / 16][piece % 16] = c[k];
    }
  }

  template <int N>
  TSFAST_INLINE void evaluate(const Vec (&piece)[N], const Vec (&offset)[N], Vec (&y)[N]) const {
    const auto term = [&](int k, int i) {
      return _mm512_permutex2var_ps(terms_[k][0], (__m512i)piece[i], terms_[k][1]);
    };
    TSFAST_EACH(N) y[i] = term(kTerms - 1, i);
    TSFAST_UNROLL
    for (int k = kTerms - 2; k >= 0; --k) TSFAST_EACH(N) y[i] = y[i] * offset[i] + term(k, i);
  }

 private:
  static constexpr int kTerms = 5;
  Vec terms_[kTerms][2];
};

inline const Piecewise kTail([](double a) { return std::erfc(a * M_SQRT1_2) / 2; });
inline const Piecewise kSlope([](double a) {
  return std::erfc(a * M_SQRT1_2) / 2 - a * std::exp(-a * a / 2) / std::sqrt(2 * M_PI);
});

template <bool Slope, int N>
TSFAST_INLINE void normal_tail(const Vec (&a)[N], Vec (&tail)[N], Vec (&slope)[N]) {
  Vec piece[N], offset[N];
  TSFAST_EACH(N) piece[i] = a[i] * Piecewise::kPiecesPerUnit + kRounder;
  TSFAST_EACH(N) offset[i] = a[i] * Piecewise::kPiecesPerUnit - (piece[i] - kRounder);
  kTail.evaluate(piece, offset, tail);
  if constexpr (Slope) kSlope.evaluate(piece, offset, slope);
}

#else

// Minimax for log2 P(Z > x) up to the limit, highest power first.
constexpr float kLogTail[] = {
    6.467275423e-06f,  -3.618327891e-05f, -4.794681747e-04f, 7.477550964e-03f,
    -5.275293955e-02f, -4.591362601e-01f, -1.151111663e+00f, -1.0f};

template <int N, int Terms>
TSFAST_INLINE void polynomial(const float (&terms)[Terms], const Vec (&x)[N], Vec (&y)[N]) {
  TSFAST_EACH(N) y[i] = splat(terms[0]);
  TSFAST_UNROLL
  for (int k = 1; k < Terms; ++k) TSFAST_EACH(N) y[i] = y[i] * x[i] + terms[k];
}

// In place, for -126 < x <= 0.
template <int N>
TSFAST_INLINE void exp2(Vec (&x)[N]) {
  Vec shifted[N], fraction[N];
  TSFAST_EACH(N) shifted[i] = x[i] + kRounder;
  TSFAST_EACH(N) fraction[i] = x[i] - (shifted[i] - kRounder);
  polynomial(kExp2, fraction, x);
  TSFAST_EACH(N) x[i] = (Vec)((Bits)x[i] + ((Bits)shifted[i] << 23));
}

template <bool Slope, int N>
TSFAST_INLINE void normal_tail(const Vec (&a)[N], Vec (&tail)[N], Vec (&slope)[N]) {
  polynomial(kLogTail, a, tail);
  exp2(tail);
  if constexpr (Slope) {
    TSFAST_EACH(N) slope[i] = a[i] * a[i] * -0.7213475204f - 1.3257480647f;  // log2 of the density.
    exp2(slope);
    TSFAST_EACH(N) slope[i] = tail[i] - a[i] * slope[i];
  }
}

#endif

// Replaces x by its GELU and, with Slope, multiplies `gradient` by the derivative at x.
template <int N, bool Slope>
TSFAST_INLINE void gelu(Vec* x, Vec* gradient) {
  Vec value[N], a[N], tail[N], slope[N];
  TSFAST_EACH(N) value[i] = x[i], a[i] = at_most(abs(value[i]), splat(kTailLimit));
  normal_tail<Slope>(a, tail, slope);
  if constexpr (Slope) TSFAST_EACH(N) gradient[i] *= value[i] > 0 ? 1.0f - slope[i] : slope[i];
  TSFAST_EACH(N) x[i] = at_least(value[i], Vec{}) - a[i] * tail[i];
}

template <bool Slope>
inline void gelu(Vec* x, Vec* gradient, Index count) {
  constexpr int kInStep = kRegisters / 8;
  Index at = 0;
  for (; at + kInStep <= count; at += kInStep) gelu<kInStep, Slope>(x + at, gradient + at);
  for (; at < count; ++at) gelu<1, Slope>(x + at, gradient + at);
}

#undef TSFAST_EACH

}  // namespace detail

TSFAST_INLINE Vec gelu(Vec x) {
  detail::gelu<1, false>(&x, &x);
  return x;
}

inline void apply_gelu(Vec* x, Index count) { detail::gelu<false>(x, x, count); }

// Also takes `gradient` from the GELU's output back to its input.
inline void apply_gelu(Vec* x, Vec* gradient, Index count) {
  detail::gelu<true>(x, gradient, count);
}

}  // namespace tsfast
