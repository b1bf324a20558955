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

void read_across(const float* rows, Index stride, int count, Index length, Vec* columns) {
  for_each_vector(length, [=](Index at, int width) __attribute__((always_inline)) {
    Vec block[kLanes];
    load_columns(rows + at, stride, count, width, block);
    TSFAST_UNROLL
    for (int i = 0; i < kLanes; ++i)
      if (i < width) columns[at + i] = block[i];
  });
}

void write_across(const Vec* columns, Index length, float* rows, Index stride, int count) {
  for_each_vector(length, [=](Index at, int width) __attribute__((always_inline)) {
    Vec block[kLanes];
    TSFAST_UNROLL
    for (int i = 0; i < kLanes; ++i) block[i] = i < width ? columns[at + i] : Vec{};
    store_columns(rows + at, stride, count, width, block);
  });
}

}  // namespace tsfast
