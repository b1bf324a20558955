#include "layers/linear.h"

#include "core/memory.h"
#include "core/parallel.h"
#include "core/product.h"

namespace tsfast {
namespace {

// A tile's rows of x stay in the first cache, and a block of the weights in the second.
constexpr Index kDepth = 768, kOutputs = 96, kRows = 120;
// A small weight's gradient is summed over parts of the rows, so that each thread keeps to its own.
constexpr Index kSmallWeight = 1 << 16, kRowsPerPart = 512, kMostParts = 16;

// The threads share the rows out, unless those are too few to pay for each reading all the weights.
Index count_row_parts(const Linear& l) {
  const Index threads = Team::size();
  return l.rows < 8 * threads ? ceil_div(l.rows + 1, kRows)
                              : ceil_div(l.rows, kRows * threads) * threads;
}

// With the inputs along the lanes, which needs no packing: for few rows, or many inputs.
void by_dot_products(const Linear& l, const float* bias, float* out) {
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
    for (Index r = 0; r < rows; ++r)
      bias ? std::copy_n(bias + first, outputs, &sums[r * outputs])
           : std::fill_n(&sums[r * outputs], outputs, 0.0f);
    for (Index k = 0; k < l.inputs; k += kDepth) {
      add_dot_products(rows, outputs, std::min(kDepth, l.inputs - k),
                       {l.x + row * l.inputs + k, l.inputs},
                       {l.weight + first * l.inputs + k, l.inputs}, {sums.get(), outputs});
    }
    for (Index r = 0; r < rows; ++r)
      std::copy_n(&sums[r * outputs], outputs, out + (row + r) * l.outputs + first);
  });
}

void sum_rows(Index rows, Index width, const float* values, float* out) {
  parallel_for(ceil_div(width, 4 * kLanes), 4 * rows + 1, [=](Index strip) {
    const Index first = strip * 4 * kLanes, floats = std::min<Index>(4 * kLanes, width - first);
    Vec totals[4] = {};
    split_evenly(rows, 64, [&](Index begin, Index count) {
      for_each_vector(floats, [&](Index at, int lanes) {
        Vec run{};
        for (Index row = begin; row < begin + count; ++row)
          run += load(values + row * width + first + at, lanes);
        totals[at / kLanes] += run;
      });
    });
    unpack(totals, floats, out + first);
  });
}

void parameter_gradients(const Linear& l, const float* gradient, float* of_weight, float* of_bias) {
  if (of_bias) sum_rows(l.rows, l.outputs, gradient, of_bias);
  if (!of_weight) return;
  product(l.outputs, l.inputs, l.rows, {gradient, 1, l.outputs}, {l.x, l.inputs, 1}, nullptr,
          {of_weight, l.inputs});
}

}  // namespace

void linear(const Linear& l, const float* bias, float* out) {
  if (l.rows == 0) return;
  if (l.inputs >= std::min(32 * l.outputs, 8 * l.rows)) return by_dot_products(l, bias, out);
  product(l.rows, l.outputs, l.inputs, {l.x, l.inputs, 1}, {l.weight, 1, l.inputs}, bias,
          {out, l.outputs});
}

void multiply_each(Index count, Index rows, Index depth, Index columns, const float* a,
                   const float* b, float* out) {
  parallel_for(count, rows * (depth + 4) * vectors_for(columns) / 2 + 1, [&](Index i) {
    product(rows, columns, depth, {a, depth, 1}, {b + i * depth * columns, columns, 1}, nullptr,
            {out + i * rows * columns, columns});
  });
}

void linear_backward(const Linear& l, const float* gradient, float* x_gradient,
                     float* weight_gradient, float* bias_gradient) {
  if (x_gradient)
    product(l.rows, l.inputs, l.outputs, {gradient, l.outputs, 1}, {l.weight, l.inputs, 1}, nullptr,
            {x_gradient, l.inputs});
  const Index weights = l.inputs * l.outputs,
              parts = std::min(l.rows / (2 * kRowsPerPart) * 2, kMostParts);
  if (weights > kSmallWeight || parts == 0)
    return parameter_gradients(l, gradient, weight_gradient, bias_gradient);
  const Scratch<float> of_weight(parts * weights), of_bias(parts * l.outputs);
  parallel_for(parts, kCostly, [&](Index part) {
    const Index first = l.rows * part / parts, rows = l.rows * (part + 1) / parts - first;
    parameter_gradients({rows, l.inputs, l.outputs, l.x + first * l.inputs, l.weight},
                        gradient + first * l.outputs,
                        weight_gradient ? &of_weight[part * weights] : nullptr,
                        bias_gradient ? &of_bias[part * l.outputs] : nullptr);
  });
  if (weight_gradient) sum_rows(parts, weights, of_weight.get(), weight_gradient);
  if (bias_gradient) sum_rows(parts, l.outputs, of_bias.get(), bias_gradient);
}

}  // namespace tsfast
