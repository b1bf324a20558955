#include "timesnet/inception.h"

#include "core/parallel.h"

namespace tsfast {
namespace {

// With the kernel's spectrum at hand, a wave's spectra are sized for a core's private cache, though
// fewer than kFewestRows would leave the products waiting for memory.
constexpr Index kWaveBytes = 640 << 10;
constexpr Index kFewestRows = 6;
// Without it a wave is larger, since making the spectrum costs as much as several images do.
constexpr Index kUncachedRows = 64;
// Threads share out the images where each can afford a gradient of its own, and else the channels.
constexpr Index kPrivateGradientBytes = 8 << 20;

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
    // Each transform prefetches a part of the next image.
    const Index floats = side.cells * side.channels, part = ceil_div(floats, vectors * tiles);
    parallel_ranges(count * vectors, tiles * window(side).cycles(), [&](Index begin, Index end) {
      const Scratch<Vec> work(tiling->workspace());
      for (Index task = begin; task < end; ++task) {
        const Index image = task / vectors, vector = task % vectors;
        const Plane plane =
            Plane::of(images[image].*field + vector * kLanes, lanes_in(side.channels, vector),
                      side.channels, group->height, group->width, side.cells, tiling->transposed);
        for (Index tile = 0; tile < tiles; ++tile) {
          const Index offset = (vector * tiles + tile) * part;
          if (image + 1 < count && offset < floats)
            prefetch(images[image + 1].*field + offset, std::min(part, floats - offset));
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

Wave all_of(const ImageGroup& group, const Tiling& tiling) {
  return {&group, &tiling, group.images.data(), static_cast<Index>(group.images.size())};
}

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

// Cuts a run of images into near-equal waves of about `rows` tiles or fewer.
template <class Body>
void for_each_wave(const Wave& run, Index rows, Body body) {
  const Index waves = ceil_div(run.count, ceil_div(rows, run.tiling->tiles()));
  for (Index wave = 0; wave < waves; ++wave) {
    const Index begin = run.count * wave / waves, end = run.count * (wave + 1) / waves;
    body(Wave{run.group, run.tiling, run.images + begin, end - begin});
  }
}

// Deals runs of images out in order, in shares of equal cost, splitting as few runs as possible.
// Moving spectra between cores costs more than making a kernel's spectrum twice.
std::vector<std::vector<Wave>> share_out(const Inception& layer, const std::vector<Wave>& runs) {
  const auto cycles = [](const Wave& run) {
    return run.tiling->cycles_per_image + run.tiling->cycles_per_kernel / run.count;
  };
  double total = 0, dealt = 0;
  Index images = 0;
  for (const Wave& run : runs)
    if (run.count > 0) total += run.count * cycles(run), images += run.count;
  const bool by_channels = Taps::vectors(layer, false) * sizeof(Vec) > kPrivateGradientBytes;
  std::vector<std::vector<Wave>> shares(by_channels || images < 2 * Team::size() ? 1
                                                                                 : Team::size());
  for (const Wave& run : runs) {
    for (Index i = 0; i < run.count; ++i, dealt += cycles(run)) {
      const std::size_t index = (dealt + cycles(run) / 2) / total * shares.size();
      std::vector<Wave>& share = shares[std::min(index, shares.size() - 1)];
      if (share.empty() || share.back().group != run.group)
        share.push_back({run.group, run.tiling, run.images + i, 0});
      ++share.back().count;
    }
  }
  return shares;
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

// Adds to `sums`, unless it is null, the gradients of the merged kernel and then of the bias.
void backward_wave(const Wave& wave, const Taps& adjoint, Vec* sums) {
  const Side in_side{true, adjoint.columns, wave.group->in_cells};
  const Side out_side{false, adjoint.rows, wave.group->out_cells};
  const TemporarySpectra in(*wave.tiling, wave.rows(), in_side.channels);
  const TemporarySpectra out(*wave.tiling, wave.rows(), out_side.channels);
  wave.analyse(out_side, &Image::out, out);
  if (sums) {
    const Taps taps_gradient{in.channels, out.channels, adjoint.size, sums};
    Vec* bias_gradient = taps_gradient.image(in.channels, 0);
    wave.analyse(in_side, &Image::in, in);
    add_kernel_gradient(*wave.tiling, in, out, taps_gradient);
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
  const bool cached = cache && cache->suits(layer);
  if (cached) cache->refresh(layer);
  const Scratch<Vec> merged(cached ? 0 : Taps::vectors(layer, false));
  const Taps taps = cached ? cache->taps() : merge_kernels(layer, false, merged.get());
  const auto kernels =
      cached ? cache->spectra(tilings) : std::vector<const Spectra*>(groups.size());
  const Scratch<Vec> bias(vectors_for(layer.outputs));
  merge_biases(layer, bias.get());

  std::vector<std::pair<Wave, const Spectra*>> ready;
  std::vector<Wave> uncached;
  for (std::size_t g = 0; g < groups.size(); ++g) {
    const Wave run = all_of(groups[g], *tilings[g]);
    if (kernels[g]) {
      const Index rows = std::max(kFewestRows, kWaveBytes / bytes_per_row(layer, *run.tiling));
      for_each_wave(run, rows, [&](const Wave& wave) { ready.push_back({wave, kernels[g]}); });
    } else {
      uncached.push_back(run);
    }
  }

  const auto shares = share_out(layer, uncached);
  parallel_for(shares.size(), kCostly, [&](Index i) {
    for (const Wave& run : shares[i]) {
      for_each_wave(run, kUncachedRows, [&](const Wave& wave) {
        convolve_wave(wave, taps, nullptr, bias.get(), write);
      });
    }
  });

  // Largest first, so that the threads finish together.
  const auto cycles = [](const Wave& wave) { return wave.count * wave.tiling->cycles_per_image; };
  std::stable_sort(ready.begin(), ready.end(),
                   [&](const auto& a, const auto& b) { return cycles(a.first) > cycles(b.first); });
  parallel_for(ready.size(), ready.empty() ? 1 : cycles(ready[0].first), [&](Index i) {
    convolve_wave(ready[i].first, taps, ready[i].second, bias.get(), write);
  });
}

void convolve_backward(const Inception& layer, const std::vector<ImageGroup>& groups,
                       const Inception* gradients) {
  const auto tilings = choose_tilings(layer, groups);
  std::vector<Wave> runs;
  for (std::size_t g = 0; g < groups.size(); ++g) runs.push_back(all_of(groups[g], *tilings[g]));
  const auto shares = share_out(layer, runs);

  // Each share sums the gradients of its own images: the merged kernel's, then the bias's.
  const Index taps_size = Taps::vectors(layer, false);
  const Index size = gradients ? taps_size + vectors_for(layer.outputs) : 0;
  const Scratch<Vec> sums(shares.size() * size);
  {
    const Scratch<Vec> merged(Taps::vectors(layer, true));
    const Taps adjoint = merge_kernels(layer, true, merged.get());
    parallel_for(shares.size(), kCostly, [&](Index i) {
      Vec* sum = &sums[i * size];
      parallel_ranges(size, 2,
                      [=](Index from, Index to) { std::fill(sum + from, sum + to, Vec{}); });
      for (const Wave& run : shares[i]) {
        for_each_wave(run, kUncachedRows, [&](const Wave& wave) {
          backward_wave(wave, adjoint, gradients ? sum : nullptr);
        });
      }
    });
  }
  if (!gradients) return;
  parallel_ranges(shares.size() > 1 ? size : 0, 2 * shares.size(), [&](Index from, Index to) {
    for (std::size_t i = 1; i < shares.size(); ++i)
      for (Index at = from; at < to; ++at) sums[at] += sums[i * size + at];
  });
  split_kernel_gradient(Taps::over(sums.get(), layer, false), *gradients);
  split_bias_gradient(&sums[taps_size], *gradients);
}

}  // namespace tsfast
