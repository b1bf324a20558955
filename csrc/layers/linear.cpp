#include "layers/linear.h"

#include "core/gemm.h"
#include "core/memory.h"
#include "core/parallel.h"

namespace tsfast {
namespace {

// A tile's rows of x stay in the first cache, and a block of the weights in the second.
constexpr Index kDepth = 768, kOutputs = 96, kRows = 120;
// The backward pass takes this many inputs at a time, and the sums over this many terms.
constexpr Index kStripInputs = 4 * kStrip * kLanes, kTerms = 128;

// c[rows, strip] = a[rows, depth] b[depth, strip], where b and c are strips of wide matrices.
void multiply_strip(Index rows, Index width, Index depth, Strided<const float> a,
                    Rows<const float> b, Rows<float> c) {
  const Index vectors = vectors_for(width), pitch = vectors | 1;
  const Scratch<Vec> packed(kTerms * pitch), sums(rows * pitch);
  if (depth == 0) std::fill_n(sums.get(), rows * pitch, Vec{});
  split_evenly(depth, kTerms, [&](Index first, Index terms) {
    for (Index k = 0; k < terms; ++k) {
      if (k + 4 < terms) prefetch(b[first + k + 4], width);
      pack(b[first + k], width, &packed[k * pitch]);
    }
    split_evenly(vectors, kStrip, [&](Index v, Index count) {
      multiply(rows, count, terms, a.from(0, first), {&packed[v], pitch, 1}, {&sums[v], pitch, 1},
               first > 0);
    });
  });
  for (Index row = 0; row < rows; ++row) {
    if (row + 4 < rows) prefetch(c[row + 4], width);
    unpack(&sums[row * pitch], width, c[row]);
  }
}

// The threads share the rows out, unless those are too few to pay for each reading all the weights.
Index count_row_parts(const Linear& l) {
  const Index threads = Team::size();
  return l.rows < 8 * threads ? ceil_div(l.rows + 1, kRows)
                              : ceil_div(l.rows, kRows * threads) * threads;
}

}  // namespace

void linear(const Linear& l, const float* bias, float* out) {
  if (l.rows == 0) return;
  const Index row_parts = count_row_parts(l), quads = ceil_div(l.outputs, 4);
  const Index output_parts =
      std::min(quads, std::max(ceil_div(Team::size(), row_parts), ceil_div(l.outputs, kOutputs)));
  const Index tasks = row_parts * output_parts;
  parallel_for(tasks, l.rows * quads * 2 * vectors_for(l.inputs) / tasks + 1, [&](Index task) {
    const Index i = task / output_parts, j = task % output_parts;
    const Index row = l.rows * i / row_parts, rows = l.rows * (i + 1) / row_parts - row;
    const Index first = quads * j / output_parts * 4;
    const Index outputs = std::min(quads * (j + 1) / output_parts * 4, l.outputs) - first;
    // Summed apart from `out`, whose cache lines other threads write too.
    const Scratch<float> sums(rows * outputs);
    for (Index r = 0; r < rows; ++r) std::copy_n(bias + first, outputs, &sums[r * outputs]);
    for (Index k = 0; k < l.inputs; k += kDepth) {
      add_dot_products(rows, outputs, std::min(kDepth, l.inputs - k),
                       {l.x + row * l.inputs + k, l.inputs},
                       {l.weight + first * l.inputs + k, l.inputs}, {sums.get(), outputs});
    }
    for (Index r = 0; r < rows; ++r)
      std::copy_n(&sums[r * outputs], outputs, out + (row + r) * l.outputs + first);
  });
}

void multiply_each(Index count, Index rows, Index depth, Index columns, const float* a,
                   const float* b, float* out) {
  const Index parts = ceil_div(rows, 2 * kRows), strips = ceil_div(columns, kStripInputs);
  const Index cycles =
      std::min(rows, 2 * kRows) * (depth + 4) * vectors_for(std::min(columns, kStripInputs)) / 2;
  parallel_for(count * parts * strips, cycles + 1, [&](Index task) {
    const Index i = task / strips / parts, part = task / strips % parts;
    const Index row = rows * part / parts, first = task % strips * kStripInputs;
    multiply_strip(rows * (part + 1) / parts - row, std::min(kStripInputs, columns - first), depth,
                   {a + row * depth, depth, 1}, {b + i * depth * columns + first, columns},
                   {out + (i * rows + row) * columns + first, columns});
  });
}

void linear_backward(const Linear& l, const float* gradient, float* x_gradient,
                     float* weight_gradient) {
  const Strided<const float> g{gradient, l.outputs, 1};
  const Index strips = ceil_div(l.inputs, kStripInputs);
  const Index cycles = (l.rows + 1) * l.outputs * vectors_for(kStripInputs) / 2;
  const auto width_of = [&](Index first) { return std::min(kStripInputs, l.inputs - first); };
  // By rows first, so that each thread writes the samples that it reads in the layer below.
  const Index parts = count_row_parts(l);
  parallel_for(x_gradient ? parts * strips : 0, cycles / parts + 1, [&](Index task) {
    const Index part = task / strips, first = task % strips * kStripInputs;
    const Index row = l.rows * part / parts, rows = l.rows * (part + 1) / parts - row;
    multiply_strip(rows, width_of(first), l.outputs, g.from(row), {l.weight + first, l.inputs},
                   {x_gradient + row * l.inputs + first, l.inputs});
  });
  parallel_for(weight_gradient ? strips : 0, cycles, [&](Index strip) {
    const Index first = strip * kStripInputs;
    multiply_strip(l.outputs, width_of(first), l.rows, g.transposed(), {l.x + first, l.inputs},
                   {weight_gradient + first, l.inputs});
  });
}

}  // namespace tsfast
