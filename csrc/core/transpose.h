#pragma once

#include "core/simd.h"

namespace tsfast {

struct Matrices {
  Index rows, columns;
};

// out[b, j, i] = in[b, i, j], cropped or zero-padded to the shape `to`.
void transpose_resize(Index batch, const float* in, Matrices from, float* out, Matrices to);

// Reads up to kLanes rows of `length` floats as one vector per column, and writes them back.
void read_across(const float* rows, Index stride, int count, Index length, Vec* columns);
void write_across(const Vec* columns, Index length, float* rows, Index stride, int count);

}  // namespace tsfast
