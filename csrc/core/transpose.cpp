#include "core/transpose.h"

#include "core/parallel.h"

namespace tsfast {

void transpose_resize(Index batch, const float* in, Matrices from, float* out, Matrices to) {
  const Index strips = vectors_for(to.rows);
  parallel_for(batch * strips, 4 * to.columns + 1, [=](Index task) {
    const Index sample = task / strips, row = task % strips * kLanes;
    const int rows = lanes_in(to.rows, task % strips);
    const int readable_rows = std::clamp<Index>(from.columns - row, 0, kLanes);
    for_each_vector(to.columns, [&](Index column, int columns) {
      const int readable_columns = std::clamp<Index>(from.rows - column, 0, kLanes);
      Vec block[kLanes] = {};
      if (readable_rows > 0 && readable_columns > 0) {
        load_columns(in + (sample * from.rows + column) * from.columns + row, from.columns,
                     readable_columns, readable_rows, block);
      }
      float* corner = out + (sample * to.rows + row) * to.columns + column;
      TSFAST_UNROLL
      for (int i = 0; i < kLanes; ++i)
        if (i < rows) store(corner + i * to.columns, block[i], columns);
    });
  });
}

}  // namespace tsfast
