#include "moderntcn/feed_forward.h"

#include "core/gelu.h"
#include "core/memory.h"

namespace tsfast {
namespace {

// Rows of a product's right side that stay in the first cache, a strip wide.
constexpr Index kBlock = 72;
constexpr Index kDepth = 128;
// Vectors of tokens that the backward pass takes at once: its dot products want them long.
constexpr Index kRun = 32;

Strided<Vec> matrix(Rows<Vec> rows) { return {rows.data, rows.stride, 1}; }
Rows<const float> floats(Rows<Vec> rows) { return {floats_of(rows.data), rows.stride * kLanes}; }

void multiply_in_strips(Index rows, Index vectors, Index depth, Strided<const float> a, Rows<Vec> b,
                        Rows<Vec> c, bool accumulate, const float* bias = nullptr) {
  split_evenly(vectors, kStrip, [&](Index v, Index count) {
    split_evenly(depth, kDepth, [&](Index k, Index terms) {
      multiply(rows, count, terms, a.from(0, k), matrix(b).from(k, v), matrix(c).from(0, v),
               accumulate || k > 0, bias);
    });
  });
}

// Calls body(row, vector, the dropout's factors) over a block whose first row is `first_row` of
// all.
template <class Body>
TSFAST_INLINE void for_each_cell(const Dropout dropout, Index first_row, Index rows, Tokens tokens,
                                 Body body) {
  for (Index row = 0; row < rows; ++row) {
    const Index index = (first_row + row) * tokens.in_batch + tokens.first;
    if (dropout.active()) {
      for (Index v = 0; v < tokens.vectors; ++v) body(row, v, dropout.factors(index + v * kLanes));
    } else {
      for (Index v = 0; v < tokens.vectors; ++v) body(row, v, splat(1));
    }
  }
}

void add_row_sums(Rows<Vec> rows, Index count, Index vectors, float* sums) {
  for (Index row = 0; row < count; ++row) {
    Vec total{};
    for (Index v = 0; v < vectors; ++v) total += rows[row][v];
    sums[row] += sum(total);
  }
}

FeedForward group_of(const FeedForward& l, Index group) {
  const Index offset = group * l.width * l.hidden;
  return {1,
          l.width,
          l.hidden,
          l.weight1 + offset,
          l.bias1 + group * l.hidden,
          l.weight2 + offset,
          l.bias2 + group * l.width};
}

}  // namespace

void feed_forward(const FeedForward& layer, const Dropouts& dropouts, Index group, Tokens tokens,
                  Rows<Vec> rows) {
  const FeedForward l = group_of(layer, group);
  // A narrow layer takes several strips at once, so that each call has enough to do.
  const Index most = kStrip * std::max<Index>(1, kBlock / std::max(l.width, l.hidden) / 2);
  const Scratch<Vec> memory((kBlock + l.width) * most);
  split_evenly(tokens.vectors, most, [&](Index first, Index vectors) {
    const Tokens strip{tokens.first + first * kLanes, vectors, tokens.in_batch};
    const Rows<Vec> in{rows.data + first, rows.stride};
    const Rows<Vec> out{memory.get(), vectors}, hidden{out[l.width], vectors};
    split_evenly(l.hidden, kBlock, [&](Index h, Index count) {
      multiply_in_strips(count, vectors, l.width, {l.weight1 + h * l.width, l.width, 1}, in, hidden,
                         false, l.bias1 + h);
      if (dropouts[0].active()) {
        for_each_cell(dropouts[0], group * l.hidden + h, count, strip,
                      [=](Index row, Index v, Vec keep) { hidden[row][v] *= keep; });
      }
      apply_gelu(hidden.data, count * vectors);
      multiply_in_strips(l.width, vectors, count, {l.weight2 + h, l.hidden, 1}, hidden, out, h > 0,
                         l.bias2);
    });
    for_each_cell(dropouts[1], group * l.width, l.width, strip,
                  [=](Index row, Index v, Vec keep) { in[row][v] = out[row][v] * keep; });
  });
}

void feed_forward_backward(const FeedForward& layer, const Dropouts& dropouts, Index group,
                           Tokens tokens, Rows<Vec> all_in, Rows<Vec> gradient,
                           const FeedForward& gradients) {
  const FeedForward l = group_of(layer, group), sums = group_of(gradients, group);
  const Index block = std::min(kBlock, l.hidden), pitch = std::min(kRun, tokens.vectors) | 1;
  const Scratch<Vec> memory((l.width + 2 * block) * pitch);
  const Rows<Vec> g{memory.get(), pitch}, hidden{g[l.width], pitch}, slope{hidden[block], pitch};
  split_evenly(tokens.vectors, kRun, [&](Index first, Index vectors) {
    const Tokens run{tokens.first + first * kLanes, vectors, tokens.in_batch};
    const Rows<Vec> in{all_in.data + first, all_in.stride};
    const Rows<Vec> out{gradient.data + first, gradient.stride};
    for_each_cell(dropouts[1], group * l.width, l.width, run,
                  [=](Index row, Index v, Vec keep) { g[row][v] = out[row][v] * keep; });
    add_row_sums(g, l.width, vectors, sums.bias2);
    split_evenly(l.hidden, kBlock, [&](Index h, Index count) {
      const Strided<const float> weight1{l.weight1 + h * l.width, l.width, 1};
      multiply_in_strips(count, vectors, l.width, weight1, in, hidden, false, l.bias1 + h);
      multiply_in_strips(count, vectors, l.width, {l.weight2 + h, 1, l.hidden}, g, slope, false);
      if (dropouts[0].active()) {
        for_each_cell(
            dropouts[0], group * l.hidden + h, count, run,
            [=](Index row, Index v, Vec keep) { hidden[row][v] *= keep, slope[row][v] *= keep; });
      }
      for (Index row = 0; row < count; ++row) apply_gelu(hidden[row], slope[row], vectors);
      add_row_sums(slope, count, vectors, sums.bias1 + h);
      add_dot_products(l.width, count, vectors * kLanes, floats(g), floats(hidden),
                       {sums.weight2 + h, l.hidden});
      add_dot_products(count, l.width, vectors * kLanes, floats(slope), floats(in),
                       {sums.weight1 + h * l.width, l.width});
      multiply_in_strips(l.width, vectors, count, weight1.transposed(), slope, out, h > 0);
    });
  });
}

}  // namespace tsfast
