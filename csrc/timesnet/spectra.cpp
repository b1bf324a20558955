#include "timesnet/spectra.h"

#include "core/parallel.h"

namespace tsfast {
namespace {

// A kernel's spectrum is made in slices that stay in cache until they are used.
constexpr Index kSliceRows = 32, kSliceColumns = 32;

// Calls transform(plane, origin, spectrum, work) for each image of taps in a slice.
template <class Transform>
void for_each_tap_image(const Tiling& tiling, const Taps& taps, Index first_row, Index first_vector,
                        const Spectra& slice, Index rows, Transform transform) {
  const Index images = rows * vectors_for(slice.channels);
  parallel_ranges(images, tiling.kernel.cycles(), [&](Index begin, Index end) {
    const Scratch<Vec> work(tiling.workspace());
    for (Index i = begin; i < end; ++i) {
      const Index row = i % rows, vector = i / rows;
      const Vec* image = taps.image(first_row + row, first_vector + vector);
      const Plane plane = Plane::of(reinterpret_cast<const float*>(image), kLanes, kLanes,
                                    taps.size[0], taps.size[1], taps.area(), tiling.transposed);
      const Pair origin{plane.extent[0] / 2 - tiling.axes[0].radius,
                        plane.extent[1] / 2 - tiling.axes[1].radius};
      transform(plane, origin, slice.at(vector, row), work.get());
    }
  });
}

// Calls body(first row, first vector, rows, columns) for each slice. A thread takes whole columns
// of slices where there are enough, so that no slice moves between cores.
template <class Body>
void for_each_slice(const Taps& taps, Body body) {
  const auto strip = [&](Index index) {
    const Index column = index * kSliceColumns;
    for (Index row = 0; row < taps.rows; row += kSliceRows) {
      body(row, column / kLanes, std::min(kSliceRows, taps.rows - row),
           std::min(kSliceColumns, taps.columns - column));
    }
  };
  const Index strips = ceil_div(taps.columns, kSliceColumns);
  if (strips >= Team::size()) return parallel_for(strips, kCostly, strip);
  for (Index index = 0; index < strips; ++index) strip(index);
}

void apply_slice(const Spectra& in, const Spectra& slice, Index row, Index vector,
                 const Spectra& out) {
  const Index vectors = vectors_for(slice.channels);
  parallel_for(in.frequencies, 2 * (in.rows + 2) * slice.rows * vectors, [&](Index f) {
    multiply_conjugate(in.rows, vectors, slice.rows, in.matrix(f, row / kLanes), slice.matrix(f),
                       out.matrix(f, vector), row > 0, f + 1 < in.frequencies ? slice.step() : 0);
  });
}

}  // namespace

void analyse_kernel(const Tiling& tiling, const Taps& taps, Index row, Index vector,
                    const Spectra& out) {
  for_each_tap_image(tiling, taps, row, vector, out, out.rows,
                     [&](const Plane& plane, Pair origin, Complex* spectrum, Vec* work) {
                       tiling.kernel.analyse(plane, origin, spectrum, out.step(), work);
                     });
}

void apply_kernel(const Spectra& in, const Spectra& kernel, const Spectra& out) {
  apply_slice(in, kernel, 0, 0, out);
}

void apply_kernel(const Tiling& tiling, const Spectra& in, const Taps& taps, const Spectra& out) {
  for_each_slice(taps, [&](Index row, Index vector, Index rows, Index columns) {
    const TemporarySpectra slice(tiling, rows, columns);
    analyse_kernel(tiling, taps, row, vector, slice);
    apply_slice(in, slice, row, vector, out);
  });
}

void add_kernel_gradient(const Tiling& tiling, const Spectra& in, const Spectra& out_gradient,
                         const Taps& gradient) {
  for_each_slice(gradient, [&](Index row, Index vector, Index rows, Index columns) {
    const TemporarySpectra slice(tiling, ceil_div(rows, kTransposedRows) * kTransposedRows,
                                 columns);
    const Index vectors = vectors_for(columns);
    parallel_for(in.frequencies, 2 * (in.rows + 2) * rows * vectors, [&](Index f) {
      multiply_transposed_conjugate(rows, vectors, in.rows, in.matrix(f, row / kLanes),
                                    out_gradient.matrix(f, vector), slice.matrix(f),
                                    f + 1 < in.frequencies ? out_gradient.step() : 0);
    });
    for_each_tap_image(tiling, gradient, row, vector, slice, rows,
                       [&](const Plane& plane, Pair origin, Complex* spectrum, Vec* work) {
                         tiling.kernel.synthesise(spectrum, slice.step(), plane, origin,
                                                  Write::kAdd, Vec{}, work);
                       });
  });
}

}  // namespace tsfast
