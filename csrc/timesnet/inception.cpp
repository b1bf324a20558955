#include "timesnet/inception.h"

#include "core/parallel.h"

namespace tsfast {
namespace {

// Spectra of the images that one thread takes through alone, sized for its private cache.
constexpr Index kSoloBytes = 640 << 10;
// Fewer rows than this leave the products waiting for the kernel's spectrum.
constexpr Index kSoloRows = 6;
// Spectra of the images that all threads work on together. Wide layers get more, since making the
// kernel's spectrum costs as much as the products of several images.
constexpr Index kSharedBytes = 2 << 20;
constexpr Index kSharedRows = 64;

// One side of the convolution: the input, whose tiles overlap, or the output.
struct Side {
  bool is_input;
  Index channels, cells;
};

// Consecutive images of one group, transformed together.
struct Wave {
  const ImageGroup* group;
  const Tiling* tiling;
  const Image* images;
  Index count;

  Index rows() const { return count * tiling->tiles(); }
  const Window& window(Side side) const { return side.is_input ? tiling->input : tiling->output; }

  // Calls transform(plane, origin, spectrum, vector, work) per tile and vector of channels. One
  // thread takes all tiles of an image in order, so overlapping writes are safe.
  template <class Field, class Transform>
  void for_each_tile(Side side, Field Image::* field, const Spectra& spectra,
                     Transform transform) const {
    const Index vectors = vectors_for(side.channels), tiles = tiling->tiles();
    parallel_ranges(count * vectors, tiles * window(side).cycles(), [&](Index begin, Index end) {
      const Scratch<Vec> work(tiling->workspace());
      for (Index task = begin; task < end; ++task) {
        const Index image = task / vectors, vector = task % vectors;
        const Plane plane =
            Plane::of(images[image].*field + vector * kLanes, lanes_in(side.channels, vector),
                      side.channels, group->height, group->width, side.cells, tiling->transposed);
        for (Index tile = 0; tile < tiles; ++tile) {
          transform(plane, tiling->origin(tile, side.is_input),
                    spectra.at(vector, image * tiles + tile), vector, work.get());
        }
      }
    });
  }

  template <class Field>
  void analyse(Side side, Field Image::* field, const Spectra& spectra) const {
    for_each_tile(side, field, spectra,
                  [&](const Plane& plane, Pair origin, Complex* spectrum, Index, Vec* work) {
                    window(side).analyse(plane, origin, spectrum, spectra.step(), work);
                  });
  }

  void synthesise(const Spectra& spectra, Side side, float* Image::* field, Write write,
                  const Vec* bias) const {
    for_each_tile(side, field, spectra,
                  [&](const Plane& plane, Pair origin, Complex* spectrum, Index vector, Vec* work) {
                    window(side).synthesise(spectrum, spectra.step(), plane, origin, write,
                                            bias ? bias[vector] : Vec{}, work);
                  });
  }
};

std::vector<std::shared_ptr<const Tiling>> choose_tilings(const Inception& layer,
                                                          const std::vector<ImageGroup>& groups) {
  std::vector<std::shared_ptr<const Tiling>> tilings;
  for (const ImageGroup& group : groups) {
    tilings.push_back(
        choose_tiling({group.height, group.width}, layer.radius(), layer.inputs, layer.outputs));
  }
  return tilings;
}

Index bytes_per_row(const Inception& layer, const Tiling& tiling) {
  return tiling.frequencies() * (vectors_for(layer.inputs) + vectors_for(layer.outputs)) *
         sizeof(Complex);
}

// Cuts a group into near-equal waves of about `rows` tiles or fewer.
template <class Body>
void for_each_wave(const ImageGroup& group, const Tiling& tiling, Index rows, Body body) {
  const Index count = group.images.size();
  const Index waves = ceil_div(count, ceil_div(rows, tiling.tiles()));
  for (Index wave = 0; wave < waves; ++wave) {
    const Index begin = count * wave / waves, end = count * (wave + 1) / waves;
    body(Wave{&group, &tiling, &group.images[begin], end - begin});
  }
}

Index shared_rows(const Inception& layer, const Tiling& tiling) {
  return std::max(kSharedRows, kSharedBytes / bytes_per_row(layer, tiling));
}

// `kernel` is the kernel's whole spectrum, or null to make it in slices.
void convolve_wave(const Wave& wave, const Taps& taps, const Spectra* kernel, const Vec* bias,
                   Write write) {
  const TemporarySpectra in(*wave.tiling, wave.rows(), taps.rows);
  const TemporarySpectra out(*wave.tiling, wave.rows(), taps.columns);
  wave.analyse({true, taps.rows, wave.group->in_cells}, &Image::in, in);
  if (kernel) {
    apply_kernel(in, *kernel, out);
  } else {
    apply_kernel(*wave.tiling, in, taps, out);
  }
  wave.synthesise(out, {false, taps.columns, wave.group->out_cells}, &Image::out, write, bias);
}

void backward_wave(const Wave& wave, const Taps& adjoint, const Taps* taps_gradient,
                   Vec* bias_gradient) {
  const Side in_side{true, adjoint.columns, wave.group->in_cells};
  const Side out_side{false, adjoint.rows, wave.group->out_cells};
  const TemporarySpectra in(*wave.tiling, wave.rows(), in_side.channels);
  const TemporarySpectra out(*wave.tiling, wave.rows(), out_side.channels);
  wave.analyse(out_side, &Image::out, out);
  if (taps_gradient) {
    wave.analyse(in_side, &Image::in, in);
    add_kernel_gradient(*wave.tiling, in, out, *taps_gradient);
    // Frequency zero is the sum over a tile.
    for (Index vector = 0; vector < vectors_for(out.channels); ++vector) {
      Vec total{};
      for (Index row = 0; row < out.rows; ++row) total += out.at(vector, row)->re;
      bias_gradient[vector] += total;
    }
  }
  apply_kernel(*wave.tiling, out, adjoint, in);
  const bool overlapping = wave.tiling->tiles() > 1;
  if (overlapping) {
    const Index floats = in_side.cells * in_side.channels;
    parallel_for(wave.count, vectors_for(floats),
                 [&](Index i) { std::fill_n(wave.images[i].in_gradient, floats, 0.0f); });
  }
  wave.synthesise(in, in_side, &Image::in_gradient, overlapping ? Write::kAdd : Write::kAssign,
                  nullptr);
}

}  // namespace

void convolve(const Inception& layer, const std::vector<ImageGroup>& groups, Write write,
              KernelCache* cache) {
  const auto tilings = choose_tilings(layer, groups);
  const bool cached = cache && KernelCache::suits(layer);
  if (cached) cache->refresh(layer);
  const Scratch<Vec> merged(cached ? 0 : Taps::vectors(layer, false));
  const Taps taps = cached ? cache->taps() : merge_kernels(layer, false, merged.get());
  const auto kernels = cached ? cache->spectra(tilings) : std::vector<const Spectra*>(groups.size());
  const Scratch<Vec> bias(vectors_for(layer.outputs));
  merge_biases(layer, bias.get());

  std::vector<std::pair<Wave, const Spectra*>> solo;
  for (std::size_t g = 0; g < groups.size(); ++g) {
    const Tiling& tiling = *tilings[g];
    if (kernels[g]) {
      const Index rows = std::max(kSoloRows, kSoloBytes / bytes_per_row(layer, tiling));
      for_each_wave(groups[g], tiling, rows, [&](Wave wave) { solo.push_back({wave, kernels[g]}); });
    } else {
      for_each_wave(groups[g], tiling, shared_rows(layer, tiling),
                    [&](Wave wave) { convolve_wave(wave, taps, nullptr, bias.get(), write); });
    }
  }
  // Largest first, so that the threads finish together.
  const auto size = [](const Wave& wave) { return wave.rows() * wave.tiling->frequencies(); };
  std::stable_sort(solo.begin(), solo.end(),
                   [&](const auto& a, const auto& b) { return size(a.first) > size(b.first); });
  if (solo.empty()) return;
  const Index cycles = size(solo[0].first) * 4 * layer.inputs * vectors_for(layer.outputs);
  parallel_for(solo.size(), cycles, [&](Index i) {
    convolve_wave(solo[i].first, taps, solo[i].second, bias.get(), write);
  });
}

void convolve_backward(const Inception& layer, const std::vector<ImageGroup>& groups,
                       const Inception* gradients) {
  const auto tilings = choose_tilings(layer, groups);
  const Index gradient_vectors = gradients ? Taps::vectors(layer, false) : 0;
  const Scratch<Vec> gradient_memory(gradient_vectors), bias_gradient(vectors_for(layer.outputs));
  parallel_ranges(gradient_vectors, 2, [&](Index begin, Index end) {
    std::fill(gradient_memory.get() + begin, gradient_memory.get() + end, Vec{});
  });
  std::fill_n(bias_gradient.get(), vectors_for(layer.outputs), Vec{});
  const Taps taps_gradient = Taps::over(gradient_memory.get(), layer, false);
  {
    const Scratch<Vec> merged(Taps::vectors(layer, true));
    const Taps adjoint = merge_kernels(layer, true, merged.get());
    for (std::size_t g = 0; g < groups.size(); ++g) {
      for_each_wave(groups[g], *tilings[g], shared_rows(layer, *tilings[g]), [&](Wave wave) {
        backward_wave(wave, adjoint, gradients ? &taps_gradient : nullptr, bias_gradient.get());
      });
    }
  }
  if (!gradients) return;
  split_kernel_gradient(taps_gradient, *gradients);
  split_bias_gradient(bias_gradient.get(), *gradients);
}

}  // namespace tsfast
