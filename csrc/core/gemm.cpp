#include "core/gemm.h"

#include <array>

namespace tsfast {
namespace {

constexpr int kAccumulators = kRegisters * 3 / 4;

// Calls body(begin, size) on the fewest near-equal parts of at most `most` items.
template <class Body>
TSFAST_INLINE void split_evenly(Index count, int most, Body body) {
  for (Index begin = 0; begin < count;) {
    const Index left = count - begin;
    const Index size = left <= most ? left : left < 2 * most ? (left + 1) / 2 : most;
    body(begin, size);
    begin += size;
  }
}

// The instances Kernel<1, Columns> to Kernel<N, Columns>.
template <template <int, int> class Kernel, int Columns, int... Row>
constexpr auto by_rows(std::integer_sequence<int, Row...>) {
  return std::array{&Kernel<Row + 1, Columns>::run...};
}

template <int Rows, int Columns>
struct RealTiles {
  static void run(Index tiles, Index depth, const float* a, Index a_stride,
                  const Strided<const Vec>& b_matrix, const Vec* b, const Strided<Vec>& c_matrix,
                  Vec* c) {
    const Index b_row = b_matrix.row_stride, b_column = b_matrix.column_stride;
    const Index c_row = c_matrix.row_stride, c_column = c_matrix.column_stride;
    for (; tiles > 0; --tiles, b += Columns * b_column, c += Columns * c_column) {
      Vec total[Rows][Columns] = {};
      for (Index k = 0; k < depth; ++k) {
        TSFAST_UNROLL
        for (int i = 0; i < Rows; ++i) {
          TSFAST_UNROLL
          for (int j = 0; j < Columns; ++j)
            total[i][j] += a[k * a_stride + i] * b[k * b_row + j * b_column];
        }
      }
      Vec* out = c;
      TSFAST_UNROLL
      for (int i = 0; i < Rows; ++i, out += c_row) {
        TSFAST_UNROLL
        for (int j = 0; j < Columns; ++j) out[j * c_column] = total[i][j];
      }
    }
  }
};

template <int Columns>
TSFAST_INLINE void multiply_tiles(Index rows, Index first, Index tiles, Index depth, const float* a,
                                  Index a_stride, const Strided<const Vec>& b,
                                  const Strided<Vec>& c) {
  constexpr int kRows = std::min(12, kAccumulators / Columns);
  static constexpr auto kernels =
      by_rows<RealTiles, Columns>(std::make_integer_sequence<int, kRows>{});
  split_evenly(rows, kRows, [&](Index row, Index size) {
    kernels[size - 1](tiles, depth, a + row, a_stride, b, &b(0, first), c, &c(row, first));
  });
}

template <int Rows, int Columns>
struct ComplexTile {
  Complex total[Rows][Columns];

  // Adds one column of a, whose real parts lie `a_step` floats apart, times one row of conj(b).
  TSFAST_INLINE void add(const float* a, int a_step, const Complex* b, Index b_stride,
                         Index next_b) {
    Complex right[Columns];
    TSFAST_UNROLL
    for (int j = 0; j < Columns; ++j) {
      right[j].re = b[j * b_stride].re, right[j].im = b[j * b_stride].im;
      __builtin_prefetch(&b[j * b_stride + next_b].re, 0, 2);
      if (sizeof(Vec) >= 64) __builtin_prefetch(&b[j * b_stride + next_b].im, 0, 2);
    }
    TSFAST_UNROLL
    for (int i = 0; i < Rows; ++i) {
      const float re = a[i * a_step], im = a[i * a_step + kLanes];
      TSFAST_UNROLL
      for (int j = 0; j < Columns; ++j) {
        total[i][j].re += re * right[j].re;
        total[i][j].im -= re * right[j].im;
        total[i][j].re += im * right[j].im;
        total[i][j].im += im * right[j].re;
      }
    }
  }

  template <class Visit>
  TSFAST_INLINE void pair_with(Panels c, Visit visit) {
    TSFAST_UNROLL
    for (int j = 0; j < Columns; ++j) {
      TSFAST_UNROLL
      for (int i = 0; i < Rows; ++i) {
        visit(total[i][j].re, c.data[j * c.stride + i].re);
        visit(total[i][j].im, c.data[j * c.stride + i].im);
      }
    }
  }

  static void run(Index depth, Panels a, Panels b, Panels c, bool accumulate, Index next_b) {
    ComplexTile tile;
    tile.pair_with(c, [&](Vec& total, Vec& stored) { total = accumulate ? stored : Vec{}; });
    for (; depth > 0; depth -= kLanes, a.data += a.stride) {
      const float* column = reinterpret_cast<const float*>(a.data);
      for (const float* end = column + std::min<Index>(depth, kLanes); column < end; ++column)
        tile.add(column, 2 * kLanes, b.data++, b.stride, next_b);
    }
    tile.pair_with(c, [](Vec& total, Vec& stored) { stored = total; });
  }

  static void run_transposed(Index depth, const float* a, Panels b, Panels c, Index next_b) {
    ComplexTile tile;
    tile.pair_with(c, [](Vec& total, Vec&) { total = Vec{}; });
    for (Index k = 0; k < depth; ++k) tile.add(a + k * 2 * kLanes, 1, b.data + k, b.stride, next_b);
    tile.pair_with(c, [](Vec& total, Vec& stored) { stored = total; });
  }
};

// Calls body(columns as a constant, first column) on strips as wide as the registers allow.
template <class Body>
TSFAST_INLINE void for_each_complex_strip(Index columns, Body body) {
  Index column = 0;
  if constexpr (kRegisters >= 32)
    for (; column + 2 <= columns; column += 2) body(std::integral_constant<int, 2>{}, column);
  for (; column < columns; ++column) body(std::integral_constant<int, 1>{}, column);
}

}  // namespace

void multiply(Index rows, Index columns, Index depth, const float* a, Index a_stride,
              Strided<const Vec> b, Strided<Vec> c) {
  constexpr int kWide = kRegisters >= 32 ? 4 : 3;
  const Index tiles = columns / kWide, first = tiles * kWide;
  if (tiles > 0) multiply_tiles<kWide>(rows, 0, tiles, depth, a, a_stride, b, c);
  if (columns - first == 3) multiply_tiles<3>(rows, first, 1, depth, a, a_stride, b, c);
  if (columns - first == 2) multiply_tiles<2>(rows, first, 1, depth, a, a_stride, b, c);
  if (columns - first == 1) multiply_tiles<1>(rows, first, 1, depth, a, a_stride, b, c);
}

void multiply_conjugate(Index rows, Index columns, Index depth, Panels a, Panels b, Panels c,
                        bool accumulate, Index next_b) {
  for_each_complex_strip(columns, [&](auto width, Index column) {
    constexpr int kColumns = decltype(width)::value, kRows = kAccumulators / (2 * kColumns);
    static constexpr auto kernels =
        by_rows<ComplexTile, kColumns>(std::make_integer_sequence<int, kRows>{});
    split_evenly(rows, kRows, [&](Index row, Index size) {
      kernels[size - 1](depth, {a.data + row, a.stride}, {b.data + column * b.stride, b.stride},
                        {c.data + column * c.stride + row, c.stride}, accumulate, next_b);
    });
  });
}

void multiply_transposed_conjugate(Index rows, Index columns, Index depth, Panels a, Panels b,
                                   Panels c, Index next_b) {
  for_each_complex_strip(columns, [&](auto width, Index column) {
    for (Index row = 0; row < rows; row += kTransposedRows) {
      ComplexTile<kTransposedRows, decltype(width)::value>::run_transposed(
          depth, reinterpret_cast<const float*>(a.data + row / kLanes * a.stride) + row % kLanes,
          {b.data + column * b.stride, b.stride}, {c.data + column * c.stride + row, c.stride},
          next_b);
    }
  });
}

}  // namespace tsfast
