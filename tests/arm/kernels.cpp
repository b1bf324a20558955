// Every kernel on seeded inputs of awkward sizes, for builds that Python's tests cannot load.
//
// Alone, it writes its results to standard output. Given a file of those from another build, it
// compares. `make test-arm` holds the NEON build to the host's, which `make test` holds to float64
// references and to the authors' outputs. No call draws two inputs or two outputs in its arguments,
// whose order of evaluation differs between the two compilers.
#include <cmath>
#include <cstdio>
#include <deque>
#include <numeric>
#include <random>

#include "core/transpose.h"
#include "deepar/densities.h"
#include "deepar/sampling.h"
#include "forest/grow.h"
#include "forest/predict.h"
#include "layers/activation.h"
#include "layers/attention.h"
#include "layers/contexts.h"
#include "layers/layer_norm.h"
#include "layers/linear.h"
#include "layers/standardise.h"
#include "layers/strided.h"
#include "layers/trends.h"
#include "moderntcn/forecast.h"
#include "timesnet/mix.h"
#include "timesnet/periods.h"

namespace tsfast {
namespace {

constexpr double kTolerance = 2e-5;

std::FILE* expected = nullptr;
std::mt19937 bits;
std::deque<std::vector<float>> inputs, outputs;
int failures = 0;

float uniform() { return bits() * 0x1p-31f - 1; }

float* input(Index count, float scale = 1, float level = 0) {
  for (float& value : inputs.emplace_back(count)) value = level + scale * uniform();
  return inputs.back().data();
}

float* output(Index count) { return outputs.emplace_back(count).data(); }

template <class T>
void record(const std::vector<T>& values) {
  outputs.emplace_back(values.begin(), values.end());
}

// Of all outputs since the last report, each on the scale of its largest value.
void report(const char* name) {
  double worst = 0;
  for (; !outputs.empty(); outputs.pop_front()) {
    const std::vector<float>& found = outputs.front();
    if (!expected) {
      std::fwrite(found.data(), sizeof(float), found.size(), stdout);
      continue;
    }
    std::vector<float> right(found.size());
    if (std::fread(right.data(), sizeof(float), right.size(), expected) != right.size())
      worst = NAN;
    double largest = 1;
    for (float value : right) largest = std::max<double>(largest, std::abs(value));
    for (std::size_t i = 0; i < found.size() && !std::isnan(worst); ++i) {
      const double error = std::abs(found[i] - right[i]) / largest;
      if (!(error <= worst)) worst = error;
    }
  }
  failures += !(worst <= kTolerance);
  if (expected)
    std::printf("%-16s off by %.1e %s\n", name, worst, worst <= kTolerance ? "" : "FAILED");
}

// `make` gives random parameters, or room for their gradients.
float* parameter(Index count) { return input(count, 0.3f); }

Inception inception(Index from, Index to, float* (*make)(Index)) {
  Inception layer{from, to, {}, {}};
  for (Index size : {1, 3, 7}) {
    layer.kernels.push_back({make(from * to * size * size), {size, size}});
    layer.biases.push_back(make(to));
  }
  return layer;
}

void timesnet(Index batch, Index length, Index width, Index hidden) {
  const Index k = 3, bins = length / 2 + 1, size = batch * length * width;
  const Series series{input(size), batch, length, width};
  float *spectrum = output(batch * bins), *amplitudes = output(batch * k);
  std::vector<Index> frequencies(batch * k), periods;
  amplitude_spectrum(series, spectrum);
  strongest_frequencies(spectrum, batch, bins, k, true, 1e-5f, frequencies.data(), amplitudes);
  for (Index frequency : frequencies) periods.push_back(length / frequency);
  record(periods);
  amplitudes_backward(series, k, frequencies.data(), amplitudes, input(batch * k), output(size));

  const Mixture mixture{batch,
                        length,
                        k,
                        series.x,
                        periods.data(),
                        amplitudes,
                        0,
                        inception(width, hidden, parameter),
                        inception(hidden, width, parameter)};
  KernelCache checked, frozen(mixture.second);
  mix_periods(mixture, nullptr, nullptr, output(size));
  mix_periods(mixture, &checked, &frozen, output(size));
  const Inception first = inception(width, hidden, output),
                  second = inception(hidden, width, output);
  mix_periods_backward(mixture, input(size), {output(size), output(batch * k), &first, &second});
  report("timesnet");
}

Norm norm(Index channels, bool running, float* (*make)(Index)) {
  if (!running) return {make(channels), make(channels), nullptr, nullptr, 1e-5};
  return {make(channels), make(channels), parameter(channels), input(channels, 0.5f, 1), 1e-5};
}

BlockParameters block_parameters(const Signals& shape, bool running, float* (*make)(Index)) {
  const Index channels = shape.channels();
  const auto branch = [&](Index size) {
    return LargeKernel::Branch{make(channels * size), size, norm(channels, running, make)};
  };
  const auto feed_forward = [&](Index groups, Index width) {
    const Index hidden = 2 * width;
    return FeedForward{groups,
                       width,
                       hidden,
                       make(channels * hidden),
                       make(groups * hidden),
                       make(channels * hidden),
                       make(channels)};
  };
  return {{{branch(31), branch(5)}, norm(shape.width, running, make)},
          feed_forward(shape.groups, shape.width),
          feed_forward(shape.width, shape.groups)};
}

void moderntcn(const Signals& shape) {
  const Index size = shape.batch * shape.channels() * shape.length, patch = 5, stride = 3;
  const Dropouts dropouts{Dropout(0.3, 1), Dropout(0.2, Index{7} << 33)};
  const Block block{shape, input(size), block_parameters(shape, false, parameter), dropouts,
                    dropouts};
  float *moments = output(kMoments * shape.channels()), *mixed = output(size);
  float* statistics = output(2 * (2 * shape.channels() + shape.width));
  tcn_block(block, output(size), statistics, moments, mixed);
  const float* gradient = input(size, 0.1f);
  float* of_x = output(size);
  tcn_block_backward(block, moments, mixed, gradient, of_x, block_parameters(shape, false, output));
  report("moderntcn block");

  const Index series = shape.batch * shape.groups, length = shape.length * stride + 1, horizon = 7;
  const auto stem = [&](bool running, float* (*make)(Index)) {
    return PatchParameters{make(shape.width * patch), make(shape.width),
                           norm(shape.width, running, make)};
  };
  const PatchEmbedding layer{series,
                             length,
                             patch,
                             stride,
                             shape.width,
                             input(series * length),
                             stem(false, parameter),
                             0,
                             shape.length};
  std::vector<double> covariance((patch + 1) * patch);
  statistics = output(2 * shape.width);
  embed_patches(layer, output(size), statistics, covariance.data());
  of_x = output(series * length);
  embed_patches_backward(layer, covariance.data(), gradient, of_x, stem(false, output));
  report("patches");

  const Forecaster model{shape.batch,
                         length,
                         shape.groups,
                         patch,
                         stride,
                         shape.width,
                         horizon,
                         layer.x,
                         1e-5f,
                         stem(true, parameter),
                         block_parameters(shape, true, parameter),
                         parameter(horizon * shape.width * shape.length),
                         parameter(horizon),
                         nullptr};
  forecast(model, output(series * horizon));
  report("whole forecast");
}

void layers(Index batch, Index length, Index channels) {
  const Index size = batch * length * channels, taps = 13, rows = batch * channels, width = 11;
  float *x = input(size), *g = input(size), *weight = input(channels * taps),
        *bias = input(length + channels);
  const Signals shape{batch, 1, channels, length};
  depthwise(shape, x, weight, taps, bias, output(size));
  float *first = output(size), *second = output(channels * taps), *third = output(channels);
  depthwise_backward(shape, x, weight, taps, g, first, second, third);
  report("depthwise");

  const Linear layer{rows, length, width, x, parameter(width * length)};
  linear(layer, bias, output(rows * width));
  first = output(size), second = output(width * length);
  third = output(width);
  linear_backward(layer, g, first, second, third);
  multiply_each(batch, width, length, channels, layer.weight, x, output(batch * width * channels));
  report("products");

  first = output(size), second = output(rows), third = output(rows);
  standardise(x, batch, length, channels, 1e-5f, first, second, third);
  transpose_resize(batch, x, {length, channels}, output(size), {channels, length});
  drop_out(Dropout(0.4, 5), x, size, output(size));
  for (bool flag : {false, true}) {
    activate(flag, Dropout(0.1, 2), x, size, output(size));
    activate_backward(flag, Dropout(0.1, 2), x, g, size, output(size));
    moving_average({batch, length, channels, x, output(size), flag}, 6);
    exponential_average({batch, length, channels, x, output(size), flag}, 0.3f, 0.2f, true);
  }
  const AddedNorm added{rows, length, x, g, Dropout(0.1, 2), bias, 1e-5f};
  layer_norm(added, bias, output(size));
  first = output(size), second = output(size), third = output(2 * length);
  layer_norm_backward(added, g, first, second, third, third + length);
  const StridedDepthwise strided{batch, channels, length, taps, 4, x, weight};
  strided_depthwise(strided, output(rows * strided.outputs()));
  first = output(size), second = output(channels * taps);
  strided_depthwise_backward(strided, g, first, second);
  const Attention attention{batch, 1, length, length, channels,        channels,
                            x,     g, x,      0.5f,   Dropout(0.1, 2), nullptr};
  attend(attention, output(size));
  first = output(size), second = output(size), third = output(size);
  attend_backward(attention, g, first, second, third, nullptr);
  std::vector<double> values(x, x + size), centres(rows), scales(rows);
  centre_contexts({batch, length, channels, 4, 0.01, 1e140, values.data()}, true, output(size),
                  centres.data(), scales.data());
  record(centres), record(scales);
  report("small layers");
}

void deepar(Index batch, Index paths) {
  const Index steps = 9, reach = 3, width = 5, hidden = 7, size = batch * steps * hidden;
  const auto parameters = [&](Index inputs, float* (*make)(Index)) {
    return LstmParameters{
        make(4 * hidden * inputs), make(4 * hidden * hidden), {make(4 * hidden), make(4 * hidden)}};
  };
  const Lstm layer{batch,
                   steps,
                   width,
                   hidden,
                   input(batch * steps * width),
                   {parameters(width, parameter), parameters(hidden, parameter)},
                   {Dropout(0.2, 3)}};
  const Scratch<float> tape((batch + kTapeSamples) * 2 * (steps + 1) * 6 * hidden);
  lstm(layer, output(size), tape.get());
  float* of_x = output(batch * steps * width);
  lstm_backward(layer, tape.get(), input(size), of_x,
                {parameters(width, output), parameters(hidden, output)});

  float* values = input(batch * (reach + steps));
  for (Index at = 0; at < batch * (reach + steps); ++at)
    if (at % (reach + steps) >= 8 - at / (reach + steps) % 2) values[at] = NAN;
  const std::vector<Index> seeds(batch, Index{5} << 31);
  for (Likelihood likelihood : {Likelihood::kStudentT, Likelihood::kNegativeBinomial}) {
    const Autoregression model{hidden,
                               width - 2,
                               {1, 3},
                               layer.layers,
                               parameter(3 * hidden),
                               parameter(3),
                               likelihood,
                               {1e-3f, 1e-6f, 1e-9f}};
    float *positive = input(3 * size, 2, 3), *losses = output(size);
    negative_log_densities(likelihood, size, positive, positive, losses, output(3 * size));
    sample_paths(model, {batch, reach, steps, values, layer.x, input(batch, 1, 3), seeds.data()}, 4,
                 paths, output(batch * 4 * paths));
  }
  report("deepar");
}

void forest() {
  const Index rows = 301, length = 23, classes = 3, trees = 5;
  const float* values = input(rows * length);
  const std::vector<double> x(values, values + rows * length);
  const Interval windows[] = {{3, 3, 4, 2}, {4, 1, 7, 0}, {8, 5, 16, 1}, {16, 0, 23, 3}};
  const WindowPlan plan{windows, 4, length};
  std::vector<double> features(rows * plan.features()), gradient(x.size());
  window_features(plan, rows, 1, x.data(), features.data(), true);
  window_features_backward(plan, rows, x.data(), features.data(), gradient.data());
  record(features), record(gradient);
  report("window features");

  std::vector<std::uint16_t> ranks(features.size());
  std::vector<Index> order(rows), distinct, labels, seeds{1, 2, 3, 4, 5}, roots{0};
  for (Index f = 0; f < plan.features(); ++f) {
    const double* own = &features[f * rows];
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [=](Index a, Index b) { return own[a] < own[b]; });
    distinct.push_back(1);
    for (Index i = 0; i < rows; ++i)
      ranks[f * rows + order[i]] = i, distinct[f] += i > 0 && own[order[i]] != own[order[i - 1]];
  }
  for (Index i = 0; i < rows; ++i)
    labels.push_back((x[i * length + 3] > 0) + (x[i * length + 9] > 0));
  const TrainingSet<std::uint16_t> data{
      rows,         plan.features(), classes,       features.data(),
      ranks.data(), distinct.data(), labels.data(), nullptr};
  Tree all;
  for (const Tree& tree : grow_trees(data, {false, true, rows, 3, 99, 2, 1, 0, 0}, trees,
                                     seeds.data(), nullptr, [] { return false; })) {
    for (auto field : {&Tree::left, &Tree::right, &Tree::feature, &Tree::votes, &Tree::vote_class})
      (all.*field).insert((all.*field).end(), (tree.*field).begin(), (tree.*field).end());
    for (auto field : {&Tree::threshold, &Tree::vote_share})
      (all.*field).insert((all.*field).end(), (tree.*field).begin(), (tree.*field).end());
    roots.push_back(all.left.size());
  }
  const Forest packed({trees, roots.back(), Index(all.vote_class.size()), plan.features(), classes,
                       roots.data(), all.left.data(), all.right.data(), all.feature.data(),
                       all.votes.data(), all.vote_class.data(), all.threshold.data(),
                       all.vote_share.data()});
  std::vector<double> votes(rows * classes);
  packed.vote({rows, 1, x.data(), &plan}, nullptr, votes.data());
  record(all.feature), record(all.threshold), record(votes);
  report("forest");
}

}  // namespace
}  // namespace tsfast

int main(int count, char** arguments) {
  using namespace tsfast;
  if (count > 1 && !(expected = std::fopen(arguments[1], "rb")))
    return std::perror(arguments[1]), 2;
  for (int threads : {1, 3}) {
    const Team team(threads);
    timesnet(1, 29, 3, 5), timesnet(5, 192, 18, 35);
    moderntcn({1, 3, 5, 43}), moderntcn({6, 7, 19, 21});
    layers(1, 17, 1), layers(5, 131, 22);
    deepar(19, 1), deepar(3, 37);
    forest();
  }
  return failures > 0;
}
