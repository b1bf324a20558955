#include "layers/in_place.h"

#include "core/gelu.h"

namespace tsfast {

void gelu_of_floats(float* x, Index count) {
  for_each_vector(count,
                  [=](Index at, int lanes) { store(x + at, gelu(load(x + at, lanes)), lanes); });
}

void layer_norm(float* x, Index rows, Index width, const float* weight, const float* bias,
                float epsilon) {
  const float share = 1.0f / width;
  for (float* row = x; row < x + rows * width; row += width) {
    Vec total{}, squares{};
    for_each_vector(width, [&](Index at, int lanes) { total += load(row + at, lanes); });
    const Vec mean = spread_sum(total) * share;
    for_each_vector(width, [&](Index at, int lanes) {
      const Vec centred = kLaneNumbers < lanes ? load(row + at, lanes) - mean : Vec{};
      squares += centred * centred;
    });
    const float gain = 1 / std::sqrt(sum(squares) * share + epsilon);
    for_each_vector(width, [&](Index at, int lanes) {
      store(
          row + at,
          (load(row + at, lanes) - mean) * gain * load(weight + at, lanes) + load(bias + at, lanes),
          lanes);
    });
  }
}

}  // namespace tsfast
