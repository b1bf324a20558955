#include "moderntcn/block.h"

namespace tsfast {
namespace {

// Enough to fill the last vector nearly, and to pay for reading the weights.
constexpr Index kTokensPerChunk = 256;
constexpr Index kFewestTokens =
    128;  // In a part of a sample; less, and the parts share too many cache lines.
// Threads share out the samples where each can afford gradients of its own, and else the groups.
constexpr Index kPrivateWeights = 2 << 20;

Index count_weights(const Block& block) {
  return 2 * (block.parameters.features.weights() + block.parameters.variables.weights());
}

// Calls body(span) for the chunks of a share of the samples.
template <class Body>
void for_each_span(const Signals& shape, Index share, Index shares, Body body) {
  const Index begin = shape.batch * share / shares, end = shape.batch * (share + 1) / shares;
  split_evenly(
      end - begin, std::max<Index>(1, kTokensPerChunk / shape.length),
      [&](Index first, Index samples) { body(Span{begin + first, samples, 0, shape.length}); });
}

bool divides_evenly(Index count) { return count % Team::size() == 0 || count >= 4 * Team::size(); }

// The forward pass needs no sums over tokens, so long or few samples are cut up, and no thread has
// to wait for another's half of the work. Empty where the threads had better share out the groups.
std::vector<Span> independent_spans(const Block& block) {
  const Signals& shape = block.shape;
  const Index threads = Team::size();
  Index cuts = ceil_div(shape.length, 2 * kTokensPerChunk);
  while (!divides_evenly(shape.batch * cuts)) ++cuts;
  std::vector<Span> spans;
  if (cuts == 1) {
    for (Index share = 0; share < threads; ++share)
      for_each_span(shape, share, threads, [&](Span span) { spans.push_back(span); });
  } else if (shape.length >= kFewestTokens * cuts) {
    for (Index i = 0; i < shape.batch * cuts; ++i)
      spans.push_back(part_of_sample(i / cuts, shape.length, i % cuts, cuts));
  }
  return spans;
}

Index cycles_of(const Block& block) {
  return block.shape.batch * vectors_for(block.shape.length) *
         (count_weights(block) / 2 + 64 * block.shape.channels());
}

template <class Body>
void for_each_group(const FeedForward& layer, const Chunk& chunk, Body body) {
  parallel_for(layer.groups, layer.cycles_per_vector() * chunk.tokens().vectors, body);
}

// Calls visit(array, its size) for each of the feed-forwards' parameters.
template <class Parameters, class Visit>
void for_each_array(Parameters& parameters, Visit visit) {
  for (auto* l : {&parameters.features, &parameters.variables}) {
    visit(l->weight1, l->weights()), visit(l->bias1, l->groups * l->hidden);
    visit(l->weight2, l->weights()), visit(l->bias2, l->groups * l->width);
  }
}

}  // namespace

void mix_chunk(const Block& block, const FoldedKernel& kernel, const Chunk& chunk, float* mixed) {
  const BlockParameters& p = block.parameters;
  for_each_group(p.features, chunk, [&](Index m) {
    chunk.convolve(block.x, m, kernel.reach(),
                   [&](Index, Index vector, const Steps& x, Index halo, const Steps& y) {
                     kernel.apply(vector, x, halo, y);
                   });
    feed_forward(p.features, block.feature_dropouts, m, chunk.tokens(), chunk.of_variable(m));
    if (mixed) chunk.write(mixed, m);
  });
  for_each_group(p.variables, chunk, [&](Index d) {
    feed_forward(p.variables, block.variable_dropouts, d, chunk.tokens(), chunk.of_feature(d));
  });
}

void apply_block(const Block& block, const FoldedKernel& kernel, float* out, float* mixed) {
  const Signals& shape = block.shape;
  const auto run = [&](Span span) {
    const Chunk chunk(shape, span);
    mix_chunk(block, kernel, chunk, mixed);
    parallel_for(shape.groups, 4 * shape.width * chunk.tokens().vectors,
                 [&](Index m) { chunk.write_sum(block.x, out, m); });
  };
  const std::vector<Span> spans = independent_spans(block);
  if (spans.empty() || (count_weights(block) > kPrivateWeights && shape.batch < 4 * Team::size()))
    return for_each_span(shape, 0, 1, run);
  parallel_for(spans.size(), cycles_of(block) / spans.size() + 1, [&](Index i) { run(spans[i]); });
}

void tcn_block(const Block& block, float* out, float* statistics, float* moments, float* mixed) {
  const LargeKernel& layer = block.parameters.large_kernel;
  if (layer.uses_batch()) measure_moments(block.shape, block.x, layer, moments);
  const Norms norms(block.shape, layer, moments);
  if (layer.uses_batch()) norms.report_statistics(statistics);
  const Scratch<Vec> taps(FoldedKernel::vectors(block.shape, layer));
  apply_block(block, FoldedKernel(block.shape, layer, norms, taps.get()), out, mixed);
}

void tcn_block_backward(const Block& block, const float* moments, const float* mixed,
                        const float* gradient, float* x_gradient,
                        const BlockParameters& gradients) {
  const Signals& shape = block.shape;
  const BlockParameters& p = block.parameters;
  const bool by_samples = divides_evenly(shape.batch) && count_weights(block) <= kPrivateWeights;
  const Index shares = by_samples ? Team::size() : 1;
  const Norms norms(shape, p.large_kernel, moments);
  const LargeKernelBackward kernel(shape, p.large_kernel, norms, shares, x_gradient);

  // The first share sums into the gradients themselves, and each other one into a copy.
  std::vector<BlockParameters> sums(shares, gradients);
  Index size = 0;
  for_each_array(gradients, [&](float*, Index count) { size += vectors_for(count) * kLanes; });
  const Scratch<float> copies((sums.size() - 1) * size);
  float* next = copies.get();
  for (std::size_t share = 1; share < sums.size(); ++share) {
    for_each_array(sums[share], [&](float*& array, Index count) {
      array = std::exchange(next, next + vectors_for(count) * kLanes);
    });
  }
  parallel_for(sums.size(), size / 8, [&](Index share) {
    for_each_array(sums[share], [](float* array, Index count) { std::fill_n(array, count, 0.0f); });
  });

  const auto run = [&](Index share, Span span) {
    const Chunk in(shape, span), g(shape, span);
    parallel_for(shape.groups, 8 * shape.width * g.tokens().vectors, [&](Index m) {
      g.read(gradient, m);
      if (p.variables.groups > 0) in.read(mixed, m);
    });
    for_each_group(p.variables, g, [&](Index d) {
      feed_forward_backward(p.variables, block.variable_dropouts, d, g.tokens(), in.of_feature(d),
                            g.of_feature(d), sums[share].variables);
    });
    for_each_group(p.features, g, [&](Index m) {
      const Index memo_size = 2 * shape.length;
      const Scratch<Vec> memos(span.samples * vectors_for(shape.width) * memo_size);
      in.convolve(block.x, m, 0,
                  [&](Index index, Index vector, const Steps& x, Index, const Steps& y) {
                    kernel.replay(vector, x, &memos[index * memo_size], y);
                  });
      feed_forward_backward(p.features, block.feature_dropouts, m, g.tokens(), in.of_variable(m),
                            g.of_variable(m), sums[share].features);
      g.hand_over(m, [&](Index index, Index sample, Index vector, const Steps& values) {
        kernel.take_gradient(share, sample, vector, values, &memos[index * memo_size]);
      });
    });
  };
  parallel_for(shares, cycles_of(block) / shares + 1, [&](Index share) {
    for_each_span(shape, share, shares, [&](Span span) { run(share, span); });
  });

  const float* copy = copies.get();
  for (std::size_t share = 1; share < sums.size(); ++share) {
    for_each_array(gradients, [&](float* array, Index count) {
      for (Index i = 0; i < count; ++i) array[i] += copy[i];
      copy += vectors_for(count) * kLanes;
    });
  }
  kernel.finish(block.x, gradient, gradients.large_kernel);
}

}  // namespace tsfast
