// Register-blocked matrix products for operands that already sit in cache. Columns lie along the
// vector lanes, and every sum runs in index order, so the bits do not depend on the blocking.
#pragma once

#include "core/simd.h"

namespace tsfast {

template <class T>
struct Strided {
  T* data;
  Index row_stride, column_stride;
  T& operator()(Index row, Index column) const {
    return data[row * row_stride + column * column_stride];
  }
};

// c[rows, columns] = a[rows, depth] b[depth, columns], with columns counted in vectors.
// Element (row, k) of a is a[k * a_stride + row].
void multiply(Index rows, Index columns, Index depth, const float* a, Index a_stride,
              Strided<const Vec> b, Strided<Vec> c);

struct Complex {
  Vec re, im;
};

// A complex matrix stored as one run of rows per vector of columns.
struct Panels {
  Complex* data;
  Index stride;
};

// c (+)= a conj(b). `next_b` is how far ahead of b the following product's b lies, to prefetch it.
void multiply_conjugate(Index rows, Index columns, Index depth, Panels a, Panels b, Panels c,
                        bool accumulate, Index next_b);

// c = transpose(a) conj(b). Writes `rows` rounded up to a multiple of kTransposedRows.
constexpr int kTransposedRows = 4;
void multiply_transposed_conjugate(Index rows, Index columns, Index depth, Panels a, Panels b,
                                   Panels c, Index next_b);

}  // namespace tsfast
