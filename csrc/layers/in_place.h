// Layers for inference without torch, which NumPy lacks or is slow at on short rows.
#pragma once

#include "core/simd.h"

namespace tsfast {

void gelu_of_floats(float* x, Index count);

void layer_norm(float* x, Index rows, Index width, const float* weight, const float* bias,
                float epsilon);

}  // namespace tsfast
