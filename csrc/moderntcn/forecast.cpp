#include "moderntcn/forecast.h"

#include "layers/standardise.h"

namespace tsfast {
namespace {

// The head is applied in blocks of features and outputs that fit the first cache.
constexpr Index kFloatsAtOnce = 5000, kOutputsAtOnce = 4;

// Adds to sums[variable, step] what some tokens of one sample give. z is [variables, length].
void forecast_from(const Forecaster& f, const float* z, Index first, Index count, float* sums) {
  const Index tokens = f.length / f.stride;
  const LargeKernel& layer = f.block.large_kernel;
  const Index reach = layer.size() / 2, halo = std::min(reach, first);
  const Signals window{1, f.variables, f.width,
                       std::min(first + count + reach, tokens) - first + halo};

  const Scratch<float> x(window.channels() * window.length);
  const PatchEmbedding stem{f.variables, f.length, f.patch,      f.stride,     f.width,
                            z,           f.stem,   first - halo, window.length};
  embed_patches(stem, x.get(), nullptr, nullptr);

  const Block block{window, x.get(), f.block, {}, {}};
  const Scratch<Vec> taps(f.kernel ? 0 : FoldedKernel::vectors(window, layer));
  const FoldedKernel kernel =
      f.kernel ? *f.kernel : FoldedKernel(window, layer, Norms(window, layer, nullptr), taps.get());
  const Chunk chunk(window, {0, 1, halo, count});
  mix_chunk(block, kernel, chunk, nullptr);
  for (Index m = 0; m < f.variables; ++m) chunk.add(x.get(), m);

  const Index inputs = f.width * tokens, pitch = chunk.of_variable(0).stride * kLanes;
  const Index most = std::max<Index>(1, kFloatsAtOnce / (std::min<Index>(f.variables, 8) * count));
  split_evenly(f.width, most, [&](Index d, Index features) {
    const Rows<Vec> rows = chunk.of_feature(d);
    for (Index step = 0; step < f.horizon; step += kOutputsAtOnce) {
      add_dot_products(
          f.variables, std::min(kOutputsAtOnce, f.horizon - step), {count, features, pitch, tokens},
          {floats_of(rows.data), rows.stride * kLanes},
          {f.head_weight + step * inputs + d * tokens + first, inputs}, {sums + step, f.horizon});
    }
  });
}

}  // namespace

void forecast(const Forecaster& f, float* out) {
  const Index series = f.batch * f.variables, tokens = f.length / f.stride;
  const Scratch<float> z(series * f.length), mean(series), deviation(series);
  if (f.epsilon >= 0) {
    standardise(f.x, f.batch, f.length, f.variables, f.epsilon, z.get(), mean.get(),
                deviation.get());
  } else {
    transpose_resize(f.batch, f.x, {f.length, f.variables}, z.get(), {f.variables, f.length});
    std::fill_n(mean.get(), series, 0.0f), std::fill_n(deviation.get(), series, 1.0f);
  }

  const Index most_cuts = std::max<Index>(1, vectors_for(tokens) / 2);
  const Index cuts = std::clamp<Index>(Team::size() / std::max<Index>(1, f.batch), 1, most_cuts);
  const Index size = vectors_for(f.variables * f.horizon) * kLanes;
  const Scratch<float> sums(f.batch * cuts * size);
  parallel_for(f.batch * cuts, kCostly, [&](Index task) {
    const Span span = part_of_sample(task / cuts, tokens, task % cuts, cuts);
    const Scratch<float> own(size);
    std::fill_n(own.get(), size, 0.0f);
    forecast_from(f, &z[span.first_sample * f.variables * f.length], span.first_token, span.tokens,
                  own.get());
    std::copy_n(own.get(), size, &sums[task * size]);
  });

  for (Index s = 0; s < series; ++s) {
    const Index sample = s / f.variables, m = s % f.variables;
    for (Index step = 0; step < f.horizon; ++step) {
      float total = f.head_bias[step];
      for (Index cut = 0; cut < cuts; ++cut)
        total += sums[(sample * cuts + cut) * size + m * f.horizon + step];
      out[(sample * f.horizon + step) * f.variables + m] = total * deviation[s] + mean[s];
    }
  }
}

}  // namespace tsfast
