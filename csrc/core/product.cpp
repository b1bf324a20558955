#include "core/product.h"

#include "core/memory.h"
#include "core/parallel.h"

namespace tsfast {
namespace {

// A strip of b stays in the first cache, and a block of a and one of c in the second.
constexpr Index kDepth = 128, kRows = 240, kVectors = 256 / kLanes;

// to[depth, vectors], zero-padded.
void pack_strip(Strided<const float> b, Index depth, Index columns, Vec* to) {
  const Index vectors = vectors_for(columns);
  if (b.column_stride == 1) {
    for (Index k = 0; k < depth; ++k) {
      if (k + 8 < depth) prefetch(&b(k + 8, 0), columns);
      pack(&b(k, 0), columns, to + k * vectors);
    }
    return;
  }
  for (Index v = 0; v < vectors; ++v) {
    for_each_vector(depth, [&](Index k, int count) __attribute__((always_inline)) {
      Vec block[kLanes];
      load_columns(&b(k, v * kLanes), b.column_stride, lanes_in(columns, v), count, block);
      TSFAST_UNROLL
      for (int i = 0; i < kLanes; ++i)
        if (i < count) to[(k + i) * vectors + v] = block[i];
    });
  }
}

void product_block(Index rows, Index columns, Index depth, Strided<const float> a,
                   Strided<const float> b, const float* bias, Rows<float> c) {
  const Index vectors = vectors_for(columns), pitch = vectors | 1, a_pitch = vectors_for(rows) | 1;
  // Columns of a that lie a power of two apart would evict each other.
  const bool copied = a.column_stride > a_pitch * kLanes;
  const Scratch<Vec> sums(rows * pitch), strip(kDepth * kStrip),
      copy(copied ? kDepth * a_pitch : 0);
  if (depth == 0) std::fill_n(sums.get(), rows * pitch, Vec{});
  split_evenly(depth, kDepth, [&](Index k, Index terms) {
    for (Index i = 0; copied && i < terms; ++i) {
      if (i + 4 < terms) prefetch(&a(0, k + i + 4), rows);
      pack(&a(0, k + i), rows, &copy[i * a_pitch]);
    }
    const Strided<const float> left =
        copied ? Strided<const float>{floats_of(copy.get()), 1, a_pitch * kLanes} : a.from(0, k);
    split_evenly(vectors, kStrip, [&](Index v, Index count) {
      pack_strip(b.from(k, v * kLanes), terms, std::min(count * kLanes, columns - v * kLanes),
                 strip.get());
      multiply(rows, count, terms, left, {strip.get(), count, 1}, {&sums[v], pitch, 1}, k > 0);
    });
  });
  Vec start[kVectors] = {};
  if (bias) pack(bias, columns, start);
  for (Index row = 0; row < rows; ++row) {
    const Vec* own = &sums[row * pitch];
    float* to = c[row];
    for_each_vector(columns, [&](Index at, int lanes) {
      store(to + at, own[at / kLanes] + start[at / kLanes], lanes);
    });
  }
}

}  // namespace

void product(Index rows, Index columns, Index depth, Strided<const float> a, Strided<const float> b,
             const float* bias, Rows<float> c) {
  if (rows == 0 || columns == 0) return;
  const Index vectors = vectors_for(columns), threads = Team::size();
  Index down = ceil_div(rows, kRows), across = ceil_div(vectors, kVectors);
  // Until the threads get equal shares. Each cut across costs less, since b is then packed once.
  while (down * across % threads != 0 && down * across < 4 * threads) {
    if (vectors >= kStrip * (across + 1)) {
      ++across;
    } else if (rows >= 16 * (down + 1)) {
      ++down;
    } else {
      break;
    }
  }
  const Index cycles = (rows / down + 8) * ceil_div(vectors, across) * (depth + 4) / 2;
  parallel_for(down * across, cycles, [&](Index task) {
    const Index i = task / across, j = task % across, row = rows * i / down;
    const Index first = vectors * j / across * kLanes,
                end = std::min(vectors * (j + 1) / across * kLanes, columns);
    product_block(rows * (i + 1) / down - row, end - first, depth, a.from(row), b.from(0, first),
                  bias ? bias + first : nullptr, {c[row] + first, c.stride});
  });
}

}  // namespace tsfast
