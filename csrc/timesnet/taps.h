// An Inception layer's kernels as the one kernel that they equal, and its gradient as theirs.
#pragma once

#include <vector>

#include "core/memory.h"
#include "timesnet/dft.h"

namespace tsfast {

// The parameters, or their gradients, in torch's layout.
struct Inception {
  struct Kernel {
    float* weight;  // [outputs, inputs, size[0], size[1]], both sizes odd.
    Pair size;
  };
  Index inputs, outputs;
  std::vector<Kernel> kernels;
  std::vector<float*> biases;  // One per kernel, or none.

  Pair radius() const;
};

// A merged kernel: for each row (an input channel) and each vector of columns, an image of taps.
struct Taps {
  Index rows, columns;
  Pair size;
  Vec* data;

  static Index vectors(const Inception& layer, bool adjoint);
  // The adjoint kernel, which maps output gradients to input gradients, is transposed and flipped.
  static Taps over(Vec* data, const Inception& layer, bool adjoint);

  Index area() const { return size[0] * size[1]; }
  Vec* image(Index row, Index vector) const {
    return data + (row * vectors_for(columns) + vector) * area();
  }
};

Taps merge_kernels(const Inception& layer, bool adjoint, Vec* storage);
// Writes vectors_for(outputs) vectors.
void merge_biases(const Inception& layer, Vec* merged);
void split_kernel_gradient(const Taps& merged, const Inception& gradients);
void split_bias_gradient(const Vec* merged, const Inception& gradients);

}  // namespace tsfast
