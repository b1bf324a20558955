// The Inception convolution of channels-last images, in the frequency domain.
#pragma once

#include "timesnet/kernel_cache.h"

namespace tsfast {

struct Image {
  const float* in;
  float* out;          // Forward: the result. Backward: its gradient, which is only read.
  float* in_gradient;  // Backward only; may be `in` itself.
};

// Images of one shape. Each side stores only its first cells in row-major order: later inputs are
// zero and later outputs are dropped, which is how a series folds without being copied.
struct ImageGroup {
  Index height, width, in_cells, out_cells;
  std::vector<Image> images;
};

// `cache` may be null; the result has the same bits either way.
void convolve(const Inception& layer, const std::vector<ImageGroup>& groups, Write write,
              KernelCache* cache);

// `gradients` may be null, for frozen parameters.
void convolve_backward(const Inception& layer, const std::vector<ImageGroup>& groups,
                       const Inception* gradients);

}  // namespace tsfast
