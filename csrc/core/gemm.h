// Register-blocked matrix products for operands that already sit in cache. The order of
// each sum is fixed, so the bits do not depend on the blocking.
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
  Strided from(Index row, Index column = 0) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride};
  }
  Strided transposed() const { return {data, column_stride, row_stride}; }
  operator Strided<const T>() const { return {data, row_stride, column_stride}; }
};

// The most vectors of columns that one register tile covers.
constexpr int kStrip = kRegisters >= 32 ? 4 : 3;

// c[rows, columns] (+)= a[rows, depth] b[depth, columns], with columns counted in vectors. Without
// `accumulate`, each row starts from its `bias`, if there is one.
void multiply(Index rows, Index columns, Index depth, Strided<const float> a, Strided<const Vec> b,
              Strided<Vec> c, bool accumulate = false, const float* bias = nullptr);

// Rows of floats, at any alignment.
template <class T>
struct Rows {
  T* data;
  Index stride;
  T* operator[](Index row) const { return data + row * stride; }
};

// What a dot product runs over: `length` floats, or several runs of them at equal steps.
struct Depth {
  Depth(Index length, Index runs = 1, Index a_step = 0, Index b_step = 0)
      : length(length), runs(runs), a_step(a_step), b_step(b_step) {}
  Index length, runs, a_step, b_step;
};

// c[i][j] += the dot product of a[i] and b[j]. Here the depth lies along the lanes.
void add_dot_products(Index rows, Index columns, const Depth& depth, Rows<const float> a,
                      Rows<const float> b, Rows<float> c);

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
