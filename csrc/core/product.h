// Matrix products of any size, on floats as torch stores them.
#pragma once

#include "core/gemm.h"

namespace tsfast {

// c[rows, columns] = a[rows, depth] b[depth, columns] + bias[columns], which may be null. Each of a
// and b has a stride of 1 along one of its axes. The bits do not depend on the threads.
void product(Index rows, Index columns, Index depth, Strided<const float> a, Strided<const float> b,
             const float* bias, Rows<float> c);

}  // namespace tsfast
