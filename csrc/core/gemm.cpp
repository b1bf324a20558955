#include "core/gemm.h"

#include <array>

namespace tsfast {
namespace {

constexpr int kAccumulators = kRegisters * 3 / 4;

// The instances Kernel<1, Columns> to Kernel<N, Columns>.
template <template <int, int> class Kernel, int Columns, int... Row>
constexpr auto by_rows(std::integer_sequence<int, Row...>) {
  return std::array{&Kernel<Row + 1, Columns>::run...};
}

struct Product {
  Index depth;
  Strided<const float> a;
  Strided<const Vec> b;
  Strided<Vec> c;
  bool accumulate;
  const float* bias;
};

// Consecutive tiles along the columns. Adjacent rows of a need no register each for their address.
template <int Height, int Columns, bool AdjacentRows>
struct RealTiles {
  static void run(const Product& p, Index row, Index column, Index tiles) {
    const Index depth = p.depth;
    const Index a_row = AdjacentRows ? 1 : p.a.row_stride, a_column = p.a.column_stride;
    const Index b_row = p.b.row_stride, b_column = p.b.column_stride;
    const Index c_row = p.c.row_stride, c_column = p.c.column_stride;
    const float* a = p.a.from(row).data;
    const Vec* b = p.b.from(0, column).data;
    Vec* c = p.c.from(row, column).data;
    for (; tiles > 0; --tiles, b += Columns * b_column, c += Columns * c_column) {
      Vec total[Height][Columns] = {};
      const auto pair_with_c = [&](auto visit) __attribute__((always_inline)) {
        Vec* out = c;
        TSFAST_UNROLL
        for (int i = 0; i < Height; ++i, out += c_row) {
          TSFAST_UNROLL
          for (int j = 0; j < Columns; ++j) visit(total[i][j], out[j * c_column]);
        }
      };
      if (p.accumulate) {
        pair_with_c([](Vec& sum, Vec& stored) { sum = stored; });
      } else if (p.bias) {
        TSFAST_UNROLL
        for (int i = 0; i < Height; ++i) {
          TSFAST_UNROLL
          for (int j = 0; j < Columns; ++j) total[i][j] = splat(p.bias[row + i]);
        }
      }
      for (Index k = 0; k < depth; ++k) {
        TSFAST_UNROLL
        for (int i = 0; i < Height; ++i) {
          TSFAST_UNROLL
          for (int j = 0; j < Columns; ++j)
            total[i][j] += a[k * a_column + i * a_row] * b[k * b_row + j * b_column];
        }
      }
      pair_with_c([](Vec& sum, Vec& stored) { stored = sum; });
    }
  }
};

template <int Height, int Columns>
using AdjacentTiles = RealTiles<Height, Columns, true>;
template <int Height, int Columns>
using SpacedTiles = RealTiles<Height, Columns, false>;

template <int Columns>
TSFAST_INLINE void multiply_tiles(const Product& p, Index rows, Index column, Index tiles) {
  constexpr int kAdjacent = std::min(12, kAccumulators / Columns), kSpaced = std::min(8, kAdjacent);
  static constexpr auto adjacent =
      by_rows<AdjacentTiles, Columns>(std::make_integer_sequence<int, kAdjacent>{});
  static constexpr auto spaced =
      by_rows<SpacedTiles, Columns>(std::make_integer_sequence<int, kSpaced>{});
  const bool is_adjacent = p.a.row_stride == 1;
  const auto* kernels = is_adjacent ? adjacent.data() : spaced.data();
  split_evenly(rows, is_adjacent ? kAdjacent : kSpaced,
               [&](Index row, Index size) { kernels[size - 1](p, row, column, tiles); });
}

// Up to four columns; missing ones repeat the last.
template <int Height, int Columns>
struct DotTile {
  static void run(Index columns, const Depth& depth, Rows<const float> a, Rows<const float> b,
                  Rows<float> c) {
    Vec total[Height][Columns] = {};
    const float* right[Columns];
    for (int j = 0; j < Columns; ++j) right[j] = b[std::min<Index>(j, columns - 1)];
    const auto add = [&](Index at_a, Index at_b, int lanes) __attribute__((always_inline)) {
      Vec held[kRegisters >= 32 ? Columns : Height];
      if constexpr (kRegisters >= 32) {
        TSFAST_UNROLL
        for (int j = 0; j < Columns; ++j) held[j] = in_register(load(right[j] + at_b, lanes));
        TSFAST_UNROLL
        for (int i = 0; i < Height; ++i) {
          const Vec left = in_register(load(a[i] + at_a, lanes));
          TSFAST_UNROLL
          for (int j = 0; j < Columns; ++j) total[i][j] += left * held[j];
        }
      } else {
        TSFAST_UNROLL
        for (int i = 0; i < Height; ++i) held[i] = in_register(load(a[i] + at_a, lanes));
        TSFAST_UNROLL
        for (int j = 0; j < Columns; ++j) {
          const Vec column = in_register(load(right[j] + at_b, lanes));
          TSFAST_UNROLL
          for (int i = 0; i < Height; ++i) total[i][j] += held[i] * column;
        }
      }
    };
    for (Index run = 0; run < depth.runs; ++run) {
      for_each_vector(depth.length, [&](Index k, int lanes) __attribute__((always_inline)) {
        add(run * depth.a_step + k, run * depth.b_step + k, lanes);
      });
    }
    TSFAST_UNROLL
    for (int i = 0; i < Height; ++i) {
      const Vec sums = sum_each(total[i][0], total[i][1], total[i][2], total[i][3]);
      if (columns == Columns) {
        float __attribute__((vector_size(16))) four;
        std::memcpy(&four, c[i], sizeof four);
        four += decltype(four){sums[0], sums[1], sums[2], sums[3]};
        std::memcpy(c[i], &four, sizeof four);
      } else {
        store(c[i], load(c[i], columns) + sums, columns);
      }
    }
  }
};

template <int Height, int Columns>
struct ComplexTile {
  Complex total[Height][Columns];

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
    for (int i = 0; i < Height; ++i) {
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
      for (int i = 0; i < Height; ++i) {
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

void multiply(Index rows, Index columns, Index depth, Strided<const float> a, Strided<const Vec> b,
              Strided<Vec> c, bool accumulate, const float* bias) {
  const Product product{depth, a, b, c, accumulate, bias};
  const Index tiles = columns / kStrip, first = tiles * kStrip;
  if (tiles > 0) multiply_tiles<kStrip>(product, rows, 0, tiles);
  if (columns - first == 3) multiply_tiles<3>(product, rows, first, 1);
  if (columns - first == 2) multiply_tiles<2>(product, rows, first, 1);
  if (columns - first == 1) multiply_tiles<1>(product, rows, first, 1);
}

void add_dot_products(Index rows, Index columns, const Depth& depth, Rows<const float> a,
                      Rows<const float> b, Rows<float> c) {
  constexpr int kColumns = 4, kHeight = kAccumulators / kColumns;
  static constexpr auto kernels =
      by_rows<DotTile, kColumns>(std::make_integer_sequence<int, kHeight>{});
  split_evenly(rows, kHeight, [&](Index row, Index size) {
    for (Index column = 0; column < columns; column += kColumns) {
      kernels[size - 1](std::min<Index>(kColumns, columns - column), depth, {a[row], a.stride},
                        {b[column], b.stride}, {c[row] + column, c.stride});
    }
  });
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
