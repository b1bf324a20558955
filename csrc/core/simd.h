// The vector type of this build. Every instruction set compiles the same sources into a module of
// its own, so no inline function can leak from a wider build into a narrower one.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <utility>

#if defined(__AVX2__)
#include <immintrin.h>
#endif

#define TSFAST_INLINE inline __attribute__((always_inline))
#define TSFAST_UNROLL _Pragma("GCC unroll 32")

namespace tsfast {

using Index = std::int64_t;

#if defined(__AVX512F__)
constexpr int kLanes = 16, kRegisters = 32;
#elif defined(__AVX2__)
constexpr int kLanes = 8, kRegisters = 16;
#elif defined(__aarch64__)
constexpr int kLanes = 4, kRegisters = 32;
#else
constexpr int kLanes = 4, kRegisters = 16;
#endif

using Vec = float __attribute__((vector_size(kLanes * sizeof(float))));
using Bits = std::uint32_t __attribute__((vector_size(sizeof(Vec))));
using IntVec = std::int32_t __attribute__((vector_size(sizeof(Vec))));

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index vectors_for(Index floats) { return ceil_div(floats, kLanes); }
// How many lanes of the given vector lie inside an array of `floats` values.
constexpr int lanes_in(Index floats, Index vector) {
  return static_cast<int>(std::min<Index>(kLanes, floats - vector * kLanes));
}

TSFAST_INLINE Vec splat(float value) { return value - Vec{}; }

template <int... Lane>
constexpr IntVec lane_numbers(std::integer_sequence<int, Lane...>) {
  return IntVec{Lane...};
}
constexpr IntVec kLaneNumbers = lane_numbers(std::make_integer_sequence<int, kLanes>{});

TSFAST_INLINE Vec load(const float* from) {
  Vec value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

TSFAST_INLINE void store(float* to, Vec value) { std::memcpy(to, &value, sizeof value); }

// Reads only the first `lanes` values; the rest are zero.
TSFAST_INLINE Vec load(const float* from, int lanes) {
  if (__builtin_expect(lanes == kLanes, 1)) return load(from);
#if defined(__AVX512F__)
  return _mm512_maskz_loadu_ps((1u << lanes) - 1, from);
#elif defined(__AVX2__)
  return _mm256_maskload_ps(from, (__m256i)(kLaneNumbers < lanes));
#else
  return Vec{lanes > 0 ? from[0] : 0, lanes > 1 ? from[1] : 0, lanes > 2 ? from[2] : 0, 0};
#endif
}

TSFAST_INLINE void store(float* to, Vec value, int lanes) {
  if (__builtin_expect(lanes == kLanes, 1)) return store(to, value);
#if defined(__AVX512F__)
  _mm512_mask_storeu_ps(to, (1u << lanes) - 1, value);
#elif defined(__AVX2__)
  _mm256_maskstore_ps(to, (__m256i)(kLaneNumbers < lanes), value);
#else
  if (lanes > 0) to[0] = value[0];
  if (lanes > 1) to[1] = value[1];
  if (lanes > 2) to[2] = value[2];
#endif
}

// Stops the compiler from loading a value again for each instruction that uses it.
TSFAST_INLINE Vec in_register(Vec value) {
#if defined(__x86_64__)
  asm("" : "+v"(value));
#endif
  return value;
}

// Both return `value` when it is NaN, as x86's own instructions do with their second operand.
#if defined(__AVX512F__)
TSFAST_INLINE Vec at_least(Vec value, Vec floor) { return _mm512_maskz_max_ps(-1, floor, value); }
TSFAST_INLINE Vec at_most(Vec value, Vec limit) { return _mm512_maskz_min_ps(-1, limit, value); }
#elif defined(__AVX2__)
TSFAST_INLINE Vec at_least(Vec value, Vec floor) { return _mm256_max_ps(floor, value); }
TSFAST_INLINE Vec at_most(Vec value, Vec limit) { return _mm256_min_ps(limit, value); }
#else
TSFAST_INLINE Vec at_least(Vec value, Vec floor) { return floor > value ? floor : value; }
TSFAST_INLINE Vec at_most(Vec value, Vec limit) { return limit < value ? limit : value; }
#endif

TSFAST_INLINE Vec abs(Vec value) { return (Vec)((IntVec)value & 0x7fffffff); }

TSFAST_INLINE Vec sqrt(Vec value) {
#if defined(__AVX512F__)
  return _mm512_maskz_sqrt_ps(0xffff, value);
#elif defined(__AVX2__)
  return _mm256_sqrt_ps(value);
#else
  for (int lane = 0; lane < kLanes; ++lane) value[lane] = __builtin_sqrtf(value[lane]);
  return value;
#endif
}

// Lane i of the result is lane Pattern::source(i) of the concatenation of a and b.
template <class Pattern, int... Lane>
TSFAST_INLINE Vec shuffle(Vec a, Vec b, std::integer_sequence<int, Lane...>) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, Pattern::source(Lane)...);
#else
  return __builtin_shuffle(a, b, IntVec{Pattern::source(Lane)...});
#endif
}

template <class Pattern>
TSFAST_INLINE Vec shuffle(Vec a, Vec b) {
  return shuffle<Pattern>(a, b, std::make_integer_sequence<int, kLanes>{});
}

template <int Distance>
struct Partner {
  static constexpr int source(int lane) { return lane ^ Distance; }
};

// The sum of all lanes, in every lane.
template <int Distance = kLanes / 2>
TSFAST_INLINE Vec spread_sum(Vec value) {
  value += shuffle<Partner<Distance>>(value, value);
  if constexpr (Distance > 1) value = spread_sum<Distance / 2>(value);
  return value;
}

TSFAST_INLINE float sum(Vec value) { return spread_sum(value)[0]; }

template <int Distance, bool Upper>
struct SwapCorner {
  static constexpr int source(int lane) {
    return ((lane & Distance) ? kLanes + lane - Distance : lane) + (Upper ? Distance : 0);
  }
};

template <int Distance = kLanes / 2>
TSFAST_INLINE void transpose(Vec (&rows)[kLanes]) {
  TSFAST_UNROLL
  for (int row = 0; row < kLanes; ++row) {
    if (row & Distance) continue;
    const Vec a = rows[row], b = rows[row + Distance];
    rows[row] = shuffle<SwapCorner<Distance, false>>(a, b);
    rows[row + Distance] = shuffle<SwapCorner<Distance, true>>(a, b);
  }
  if constexpr (Distance > 1) transpose<Distance / 2>(rows);
}

// The sums of four vectors, in the first four lanes.
TSFAST_INLINE Vec sum_each(Vec a, Vec b, Vec c, Vec d) {
  const Vec ab = shuffle<SwapCorner<1, false>>(a, b) + shuffle<SwapCorner<1, true>>(a, b);
  const Vec cd = shuffle<SwapCorner<1, false>>(c, d) + shuffle<SwapCorner<1, true>>(c, d);
  Vec all = shuffle<SwapCorner<2, false>>(ab, cd) + shuffle<SwapCorner<2, true>>(ab, cd);
  if constexpr (kLanes > 4) all += shuffle<Partner<4 % kLanes>>(all, all);
  if constexpr (kLanes > 8) all += shuffle<Partner<8 % kLanes>>(all, all);
  return all;
}

// Reads a matrix of at most kLanes rows and columns as one vector per column, zero-padded.
TSFAST_INLINE void load_columns(const float* from, Index stride, int rows, int columns,
                                Vec (&block)[kLanes]) {
  TSFAST_UNROLL
  for (int row = 0; row < kLanes; ++row)
    block[row] = row < rows ? load(from + row * stride, columns) : Vec{};
  transpose(block);
}

// The inverse of load_columns. Overwrites `block`.
TSFAST_INLINE void store_columns(float* to, Index stride, int rows, int columns,
                                 Vec (&block)[kLanes]) {
  transpose(block);
  TSFAST_UNROLL
  for (int row = 0; row < kLanes; ++row)
    if (row < rows) store(to + row * stride, block[row], columns);
}

// Calls body(offset, lanes) for each vector of an array of `floats` values.
template <class Body>
TSFAST_INLINE void for_each_vector(Index floats, Body body) {
  Index offset = 0;
  for (; offset + kLanes <= floats; offset += kLanes) body(offset, kLanes);
  if (offset < floats) body(offset, static_cast<int>(floats - offset));
}

// Copies `floats` values into whole vectors, the last one zero-padded, and back.
TSFAST_INLINE void pack(const float* from, Index floats, Vec* to) {
  for_each_vector(floats, [&](Index at, int lanes) { *to++ = load(from + at, lanes); });
}
TSFAST_INLINE void unpack(const Vec* from, Index floats, float* to) {
  for_each_vector(floats, [&](Index at, int lanes) { store(to + at, *from++, lanes); });
}

TSFAST_INLINE float* floats_of(Vec* vectors) { return reinterpret_cast<float*>(vectors); }

// For memory that is read next in an order that the processor's prefetcher cannot follow.
TSFAST_INLINE void prefetch(const float* values, Index count) {
  for (Index at = 0; at < count; at += 64 / sizeof(float)) __builtin_prefetch(values + at, 0, 2);
  asm volatile("");  // GCC drops calls to a function that only prefetches.
}

// Calls body(begin, size) on the fewest near-equal parts of at most `most` items.
template <class Body>
TSFAST_INLINE void split_evenly(Index count, Index most, Body body) {
  for (Index begin = 0; begin < count;) {
    const Index left = count - begin;
    const Index size = left <= most ? left : left < 2 * most ? (left + 1) / 2 : most;
    body(begin, size);
    begin += size;
  }
}

}  // namespace tsfast
