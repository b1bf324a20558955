#include "timesnet/dft.h"

#include <cmath>

#include "core/gelu.h"

namespace tsfast {
namespace {

// The cells of a plane that one line of a window meets, by their index along the window's axis 1.
struct Line {
  Line(const Plane& plane, Index position, Index origin)
      : data(plane.data),
        offset(position * plane.stride[0] + origin * plane.stride[1]),
        stride(plane.stride[1]),
        origin(origin),
        lanes(plane.lanes) {
    if (position < 0 || position >= plane.extent[0]) {
      length = 0;
    } else if (plane.transposed) {
      length = plane.full_rows + (position < plane.cells_in_last_row);
    } else if (position < plane.full_rows) {
      length = plane.extent[1];
    } else {
      length = position == plane.full_rows ? plane.cells_in_last_row : 0;
    }
  }

  TSFAST_INLINE bool has(Index j) const { return static_cast<std::uint64_t>(origin + j) < length; }
  TSFAST_INLINE float* cell(Index j) const { return data + (offset + j * stride); }
  TSFAST_INLINE Vec get(Index j) const { return has(j) ? load(cell(j), lanes) : Vec{}; }

  template <Write How>
  TSFAST_INLINE void put(Index j, Vec value) const {
    if (!has(j)) return;
    if constexpr (How == Write::kGelu) value = gelu(value);
    if constexpr (How == Write::kAdd) value += load(cell(j), lanes);
    store(cell(j), value, lanes);
  }

  float* data;
  Index offset, stride, origin;
  std::uint64_t length;
  int lanes;
};

// pairs[i, j] holds the sums, then the differences, of mirrored cells along each axis.
void pair_cells(const Plane& plane, Pair origin, Pair extent, Vec* pairs) {
  const Index n = extent[1], sums0 = (extent[0] + 1) / 2, sums1 = (n + 1) / 2;
  for (Index i = 0; i < sums0; ++i) {
    const Line low(plane, origin[0] + i, origin[1]);
    const Line high(plane, origin[0] + extent[0] - 1 - i, origin[1]);
    const bool mirrored = i < extent[0] / 2;
    Vec *even = pairs + i * n, *odd = pairs + (sums0 + i) * n;
    for (Index j = 0; j < n / 2; ++j) {
      const Vec a = high.get(n - 1 - j), b = high.get(j), c = low.get(n - 1 - j), d = low.get(j);
      even[j] = (a + b) + (c + d);
      even[sums1 + j] = (a - b) + (c - d);
      if (!mirrored) continue;
      odd[j] = (a + b) - (c + d);
      odd[sums1 + j] = (a - b) - (c - d);
    }
    if (n % 2) {
      const Vec a = high.get(n / 2) * 2, c = low.get(n / 2) * 2;
      even[n / 2] = a + c;
      if (mirrored) odd[n / 2] = a - c;
    }
  }
}

template <Write How>
void unpair_cells(const Vec* pairs, Pair extent, Vec bias, const Plane& plane, Pair origin) {
  const Index n = extent[1], sums0 = (extent[0] + 1) / 2, sums1 = (n + 1) / 2;
  for (Index i = 0; i < sums0; ++i) {
    const Line low(plane, origin[0] + i, origin[1]);
    const Line high(plane, origin[0] + extent[0] - 1 - i, origin[1]);
    const bool mirrored = i < extent[0] / 2;
    const Vec *even = pairs + i * n, *odd = pairs + (sums0 + i) * n;
    for (Index j = 0; j < n / 2; ++j) {
      const Vec ee = even[j] + bias, eo = even[sums1 + j];
      const Vec oe = mirrored ? odd[j] : Vec{}, oo = mirrored ? odd[sums1 + j] : Vec{};
      high.put<How>(n - 1 - j, (ee + oe) + (eo + oo));
      high.put<How>(j, (ee + oe) - (eo + oo));
      if (!mirrored) continue;
      low.put<How>(n - 1 - j, (ee - oe) + (eo - oo));
      low.put<How>(j, (ee - oe) - (eo - oo));
    }
    if (n % 2) {
      const Vec ee = even[n / 2] + bias, oe = mirrored ? odd[n / 2] : Vec{};
      high.put<How>(n / 2, ee + oe);
      if (mirrored) low.put<How>(n / 2, ee - oe);
    }
  }
}

}  // namespace

Basis::Basis(Index extent, Index size, double inverse_gain)
    : extent(extent),
      size(size),
      sums((extent + 1) / 2),
      differences(extent / 2),
      cosines(size / 2 + 1),
      sines(size / 2),
      forward(sums * waves()),
      inverse(sums * waves()) {
  // Pairs lie a whole number of half steps from the centre.
  std::vector<double> cosine(2 * size), sine(2 * size);
  for (Index i = 0; i < 2 * size; ++i)
    cosine[i] = std::cos(M_PI * i / size), sine[i] = std::sin(M_PI * i / size);
  for (Index j = 0; j < sums; ++j) {
    const Index half_steps = extent - 1 - 2 * j;
    for (Index k = 0; k < waves(); ++k) {
      const double factor = k < cosines ? cosine[k * half_steps % (2 * size)]
                                        : sine[(k - cosines + 1) * half_steps % (2 * size)];
      forward[j * waves() + k] = half_steps == 0 ? factor / 2 : factor;
      inverse[k * sums + j] = factor * inverse_gain / size;
    }
  }
}

void Basis::analyse(Index columns, Strided<const Vec> pairs, Strided<Vec> out) const {
  multiply(cosines, columns, sums, {forward.data(), 1, waves()}, pairs, out);
  multiply(sines, columns, differences, {forward.data() + cosines, 1, waves()}, pairs.from(sums),
           out.from(cosines));
}

void Basis::synthesise(Index columns, Strided<const Vec> in, Strided<Vec> pairs) const {
  multiply(sums, columns, cosines, {inverse.data(), 1, sums}, in, pairs);
  multiply(differences, columns, sines, {inverse.data() + cosines * sums, 1, sums},
           in.from(cosines), pairs.from(sums));
}

Plane Plane::of(const float* data, int lanes, Index cell_stride, Index height, Index width,
                Index cells, bool transposed) {
  Pair extent{height, width}, stride{width * cell_stride, cell_stride};
  if (transposed) std::swap(extent[0], extent[1]), std::swap(stride[0], stride[1]);
  return {
      const_cast<float*>(data), lanes, extent, stride, cells / width, cells % width, transposed};
}

// The gain of 2 stands for the conjugates that are not stored.
Window::Window(Pair extent, Pair size)
    : axes_{Basis(extent[0], size[0], 2), Basis(extent[1], size[1])} {}

Index Window::cycles(Pair extent, Pair size) {
  const Index multiply_adds =
      size[0] * (extent[1] * ((extent[0] + 1) / 2) + size[1] * ((extent[1] + 1) / 2));
  const Index moved = 2 * extent[0] * extent[1] + size[0] * (extent[1] + 3 * size[1]);
  return multiply_adds / 2 + moved + 250;
}

void Window::analyse(const Plane& plane, Pair origin, Complex* spectrum, Index step,
                     Vec* work) const {
  const Index n = axes_[1].extent, size0 = axes_[0].size, size1 = axes_[1].size;
  Vec *halfway = work + size0 * size1, *waves = work;
  pair_cells(plane, origin, {axes_[0].extent, n}, work);
  axes_[0].analyse(n, {work, n, 1}, {halfway, n, 1});
  axes_[1].analyse(size0, {halfway, 1, n}, {waves, size0, 1});

  // Products of cosines and sines become the frequencies (k0, k1) and (k0, -k1).
  const Index sines0 = axes_[0].sines, sines1 = axes_[1].sines;
  const auto emit = [&](Vec re, Vec im) { spectrum->re = re, spectrum->im = im, spectrum += step; };
  emit(waves[0], Vec{});
  for (Index k0 = 1; k0 <= sines0; ++k0) emit(waves[k0], waves[sines0 + k0]);
  for (Index k1 = 1; k1 <= sines1; ++k1) {
    const Vec *cosine = waves + k1 * size0, *sine = waves + (sines1 + k1) * size0;
    emit(cosine[0], sine[0]);
    for (Index k0 = 1; k0 <= sines0; ++k0) {
      const Vec cc = cosine[k0], sc = cosine[sines0 + k0], cs = sine[k0], ss = sine[sines0 + k0];
      emit(cc - ss, sc + cs);
      emit(cc + ss, sc - cs);
    }
  }
}

void Window::synthesise(const Complex* spectrum, Index step, const Plane& plane, Pair origin,
                        Write write, Vec bias, Vec* work) const {
  const Index n = axes_[1].extent, size0 = axes_[0].size, size1 = axes_[1].size;
  const Index sines0 = axes_[0].sines, sines1 = axes_[1].sines;
  Vec *halfway = work + size0 * size1, *waves = work;
  const auto take = [&](Vec& re, Vec& im) {
    re = spectrum->re, im = spectrum->im, spectrum += step;
  };
  waves[0] = spectrum->re * 0.5f;  // Frequency zero is its own conjugate.
  spectrum += step;
  for (Index k0 = 1; k0 <= sines0; ++k0) take(waves[k0], waves[sines0 + k0]);
  for (Index k1 = 1; k1 <= sines1; ++k1) {
    Vec *cosine = waves + k1 * size0, *sine = waves + (sines1 + k1) * size0;
    take(cosine[0], sine[0]);
    for (Index k0 = 1; k0 <= sines0; ++k0) {
      Complex plus, minus;
      take(plus.re, plus.im);
      take(minus.re, minus.im);
      cosine[k0] = plus.re + minus.re, cosine[sines0 + k0] = plus.im + minus.im;
      sine[k0] = plus.im - minus.im, sine[sines0 + k0] = minus.re - plus.re;
    }
  }

  axes_[1].synthesise(size0, {waves, size0, 1}, {halfway, 1, n});
  axes_[0].synthesise(n, {halfway, n, 1}, {work, n, 1});
  const Pair extent{axes_[0].extent, n};
  if (write == Write::kAssign) unpair_cells<Write::kAssign>(work, extent, bias, plane, origin);
  if (write == Write::kGelu) unpair_cells<Write::kGelu>(work, extent, bias, plane, origin);
  if (write == Write::kAdd) unpair_cells<Write::kAdd>(work, extent, bias, plane, origin);
}

}  // namespace tsfast
