#include "layers/layer_norm.h"

#include "core/memory.h"
#include "core/parallel.h"

namespace tsfast {
namespace {

constexpr Index kParts = 32;  // Of the rows, each with its own sums of the parameters' gradients.

// Leaves a row centred in `centred`, with zeros past its end, and gives one over its deviation.
TSFAST_INLINE float centre_row(const AddedNorm& l, Index row, Vec* centred) {
  const Index first = row * l.width;
  const float share = 1.0f / l.width;
  Vec total{}, squares{};
  for_each_vector(l.width, [&](Index at, int lanes) __attribute__((always_inline)) {
    Vec value = l.branch ? load(l.branch + first + at, lanes) : Vec{};
    if (l.dropout.active()) value *= l.dropout.factors(first + at);
    total += centred[at / kLanes] = value + load(l.x + first + at, lanes);
  });
  const Vec mean = spread_sum(total) * share;
  for_each_vector(l.width, [&](Index at, int lanes) __attribute__((always_inline)) {
    Vec& value = centred[at / kLanes];
    value = kLaneNumbers < lanes ? value - mean : Vec{};
    squares += value * value;
  });
  return 1 / std::sqrt(sum(squares) * share + l.epsilon);
}

}  // namespace

void layer_norm(const AddedNorm& layer, const float* bias, float* out) {
  parallel_ranges(layer.rows, 20 + 8 * vectors_for(layer.width), [&](Index begin, Index end) {
    const AddedNorm l = layer;
    const Scratch<Vec> memory(vectors_for(l.width));
    Vec* centred = memory.get();
    for (Index row = begin; row < end; ++row) {
      const float gain = centre_row(l, row, centred);
      for_each_vector(l.width, [&](Index at, int lanes) __attribute__((always_inline)) {
        const Vec scaled = centred[at / kLanes] * gain * load(l.weight + at, lanes);
        store(out + row * l.width + at, scaled + load(bias + at, lanes), lanes);
      });
    }
  });
}

void layer_norm_backward(const AddedNorm& layer, const float* gradient, float* x_gradient,
                         float* branch_gradient, float* weight_gradient, float* bias_gradient) {
  const Index vectors = vectors_for(layer.width);
  const Scratch<Vec> sums(kParts * 2 * vectors);
  parallel_for(kParts, (layer.rows / kParts + 1) * (40 + 16 * vectors), [&](Index part) {
    const AddedNorm l = layer;
    const Scratch<Vec> memory(4 * vectors);
    Vec *z = memory.get(), *of_z = z + vectors, *of_weight = of_z + vectors,
        *of_bias = of_weight + vectors;
    std::fill_n(of_weight, 2 * vectors, Vec{});
    for (Index row = l.rows * part / kParts; row < l.rows * (part + 1) / kParts; ++row) {
      const Index first = row * l.width;
      const float gain = centre_row(l, row, z);
      Vec total{}, along{};
      for_each_vector(l.width, [&](Index at, int lanes) __attribute__((always_inline)) {
        const Index v = at / kLanes;
        const Vec g = load(gradient + first + at, lanes);
        z[v] *= gain, of_z[v] = g * load(l.weight + at, lanes);
        of_weight[v] += g * z[v], of_bias[v] += g, total += of_z[v], along += of_z[v] * z[v];
      });
      total = spread_sum(total) / float(l.width), along = spread_sum(along) / float(l.width);
      for_each_vector(l.width, [&](Index at, int lanes) __attribute__((always_inline)) {
        Vec g = gain * (of_z[at / kLanes] - total - z[at / kLanes] * along);
        store(x_gradient + first + at, g, lanes);
        if (l.dropout.active()) g *= l.dropout.factors(first + at);
        if (branch_gradient) store(branch_gradient + first + at, g, lanes);
      });
    }
    std::copy_n(of_weight, 2 * vectors, &sums[part * 2 * vectors]);
  });
  for (Index at = 2 * vectors; at < kParts * 2 * vectors; ++at)
    sums[at % (2 * vectors)] += sums[at];
  unpack(sums.get(), layer.width, weight_gradient),
      unpack(&sums[vectors], layer.width, bias_gradient);
}

}  // namespace tsfast
