#pragma once

#include "core/simd.h"

namespace tsfast {

struct Matrices {
  Index rows, columns;
};

// out[b, j, i] = in[b, i, j], cropped or zero-padded to the shape `to`.
void transpose_resize(Index batch, const float* in, Matrices from, float* out, Matrices to);

}  // namespace tsfast
