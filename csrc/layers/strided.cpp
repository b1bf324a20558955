#include "layers/strided.h"

#include "core/memory.h"
#include "core/parallel.h"

namespace tsfast {

void strided_depthwise(const StridedDepthwise& layer, float* out) {
  const Index outputs = layer.outputs();
  parallel_for(layer.batch * layer.channels, 2 * outputs * vectors_for(layer.size), [&](Index row) {
    const StridedDepthwise l = layer;
    const float *x = l.x + row * l.length, *weight = l.weight + row % l.channels * l.size;
    for (Index first = 0; first < outputs; first += 4) {
      Vec sums[4] = {};
      for_each_vector(l.size, [&](Index k, int lanes) __attribute__((always_inline)) {
        const Vec taps = load(weight + k, lanes);
        TSFAST_UNROLL
        for (int i = 0; i < 4; ++i)
          sums[i] += taps * load(x + std::min(first + i, outputs - 1) * l.stride + k, lanes);
      });
      store(out + row * outputs + first, sum_each(sums[0], sums[1], sums[2], sums[3]),
            std::min<Index>(4, outputs - first));
    }
  });
}

void strided_depthwise_backward(const StridedDepthwise& layer, const float* gradient,
                                float* x_gradient, float* weight_gradient) {
  const Index outputs = layer.outputs(), vectors = vectors_for(layer.size),
              parts = std::clamp<Index>(layer.batch, 1, 8);
  const Index size = layer.channels * vectors;
  const Scratch<Vec> sums(parts * size);
  parallel_for(parts, 4 * (layer.batch / parts + 1) * size * outputs, [&](Index part) {
    const StridedDepthwise l = layer;
    std::fill_n(&sums[part * size], size, Vec{});
    for (Index row = l.batch * part / parts * l.channels;
         row < l.batch * (part + 1) / parts * l.channels; ++row) {
      const Index channel = row % l.channels, first = row * l.length;
      const float* g = gradient + row * outputs;
      if (x_gradient) std::fill_n(x_gradient + first, l.length, 0.0f);
      for_each_vector(l.size, [&](Index k, int lanes) __attribute__((always_inline)) {
        const Vec taps = load(l.weight + channel * l.size + k, lanes);
        Vec total{};
        for (Index i = 0, at = first + k; i < outputs; ++i, at += l.stride) {
          total += g[i] * load(l.x + at, lanes);
          if (x_gradient) store(x_gradient + at, load(x_gradient + at, lanes) + g[i] * taps, lanes);
        }
        sums[part * size + channel * vectors + k / kLanes] += total;
      });
    }
  });
  for (Index at = size; at < parts * size; ++at) sums[at % size] += sums[at];
  for (Index c = 0; c < layer.channels; ++c)
    unpack(&sums[c * vectors], layer.size, weight_gradient + c * layer.size);
}

}  // namespace tsfast
