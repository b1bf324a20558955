#include "timesnet/taps.h"

#include "core/parallel.h"

namespace tsfast {
namespace {

// For each kernel, where each of its taps lies in the merged kernel.
std::vector<std::vector<int>> placements(const Inception& layer, Pair size, bool flipped) {
  std::vector<std::vector<int>> places;
  for (const Inception::Kernel& kernel : layer.kernels) {
    const Index top = (size[0] - kernel.size[0]) / 2, left = (size[1] - kernel.size[1]) / 2;
    std::vector<int>& place = places.emplace_back();
    place.reserve(kernel.size[0] * kernel.size[1]);
    for (Index i = 0; i < kernel.size[0]; ++i)
      for (Index j = 0; j < kernel.size[1]; ++j) place.push_back((top + i) * size[1] + left + j);
    if (flipped) std::reverse(place.begin(), place.end());
  }
  return places;
}

// Pairs each image of merged taps with the blocks of stored weights that it is made of. A block
// is visit(image, place of each tap, first weight, stride between channels, channels, taps).
template <class Begin, class Visit>
void for_each_block(const Inception& layer, const Taps& merged, bool adjoint, Begin begin,
                    Visit visit) {
  const auto places = placements(layer, merged.size, adjoint);
  const Index vectors = vectors_for(merged.columns);
  parallel_for(merged.rows * vectors, 16 * merged.area(), [&](Index task) {
    // In the order of the stored weights.
    const Index row = adjoint ? task / vectors : task % merged.rows;
    const Index vector = adjoint ? task % vectors : task / merged.rows;
    const Index pair =
        adjoint ? row * layer.inputs + vector * kLanes : vector * kLanes * layer.inputs + row;
    Vec* image = merged.image(row, vector);
    begin(image);
    for (std::size_t k = 0; k < places.size(); ++k) {
      const Index area = places[k].size();
      for_each_vector(area, [&](Index tap, int taps) {
        float* weight = layer.kernels[k].weight + pair * area + tap;
        const Index stride = adjoint ? area : layer.inputs * area;
        // Too many streams for the processor's prefetcher.
        for (int lane = 0; lane < kLanes; ++lane)
          __builtin_prefetch(weight + lane * stride + (adjoint ? kLanes : 2) * area, 0, 2);
        visit(image, &places[k][tap], weight, stride, lanes_in(merged.columns, vector), taps);
      });
    }
  });
}

}  // namespace

Pair Inception::radius() const {
  Pair widest{0, 0};
  for (const Kernel& kernel : kernels)
    for (int axis : {0, 1}) widest[axis] = std::max(widest[axis], kernel.size[axis] / 2);
  return widest;
}

Taps Taps::over(Vec* data, const Inception& layer, bool adjoint) {
  const Pair radius = layer.radius();
  return {adjoint ? layer.outputs : layer.inputs,
          adjoint ? layer.inputs : layer.outputs,
          {2 * radius[0] + 1, 2 * radius[1] + 1},
          data};
}

Index Taps::vectors(const Inception& layer, bool adjoint) {
  const Taps shape = over(nullptr, layer, adjoint);
  return shape.rows * vectors_for(shape.columns) * shape.area();
}

Taps merge_kernels(const Inception& layer, bool adjoint, Vec* storage) {
  const Taps merged = Taps::over(storage, layer, adjoint);
  const float share = 1.0f / layer.kernels.size();
  for_each_block(
      layer, merged, adjoint, [&](Vec* image) { std::fill_n(image, merged.area(), Vec{}); },
      [=](Vec* image, const int* place, const float* weight, Index stride, int channels, int taps) {
        Vec block[kLanes];
        load_columns(weight, stride, channels, taps, block);
        TSFAST_UNROLL
        for (int tap = 0; tap < kLanes; ++tap)
          if (tap < taps) image[place[tap]] += block[tap] * share;
      });
  return merged;
}

void merge_biases(const Inception& layer, Vec* merged) {
  const float share = 1.0f / layer.kernels.size();
  for_each_vector(layer.outputs, [&](Index offset, int lanes) {
    Vec total{};
    for (const float* bias : layer.biases) total += load(bias + offset, lanes);
    merged[offset / kLanes] = total * share;
  });
}

void split_kernel_gradient(const Taps& merged, const Inception& gradients) {
  const float share = 1.0f / gradients.kernels.size();
  for_each_block(
      gradients, merged, false, [](Vec*) {},
      [=](Vec* image, const int* place, float* weight, Index stride, int channels, int taps) {
        Vec block[kLanes];
        TSFAST_UNROLL
        for (int tap = 0; tap < kLanes; ++tap)
          block[tap] = tap < taps ? image[place[tap]] * share : Vec{};
        store_columns(weight, stride, channels, taps, block);
      });
}

void split_bias_gradient(const Vec* merged, const Inception& gradients) {
  const float share = 1.0f / gradients.kernels.size();
  for (float* gradient : gradients.biases) {
    for_each_vector(gradients.outputs, [&](Index offset, int lanes) {
      store(gradient + offset, merged[offset / kLanes] * share, lanes);
    });
  }
}

}  // namespace tsfast
