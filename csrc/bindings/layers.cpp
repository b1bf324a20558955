#include "bindings/reader.h"
#include "layers/contexts.h"
#include "layers/depthwise.h"
#include "layers/dropout.h"
#include "layers/linear.h"
#include "layers/patches.h"
#include "layers/standardise.h"
#include "layers/strided.h"
#include "layers/trends.h"

namespace tsfast {
namespace {

void dropout_of(Floats x, Indices seed, double probability, Floats out, int threads) {
  const Index count = x.shape[0];
  x.of({count}), out.of({count});
  const Dropout dropout = checked_dropout(probability, seed);
  launch(threads, [&] { drop_out(dropout, x.data, count, out.data); });
}

Linear linear_of(const Floats& x, const Floats& weight) {
  const Index rows = x.shape[0], inputs = x.shape[1], outputs = weight.shape[0];
  require(inputs > 0 && outputs > 0, "a linear layer needs inputs and outputs");
  return {rows, inputs, outputs, x.of({rows, inputs}), weight.of({outputs, inputs})};
}

void linear_forward(Floats x, Floats weight, OptionalFloats bias, Floats out, int threads) {
  const Linear l = linear_of(x, weight);
  const float* start = data_of(bias, {l.outputs});
  out.of({l.rows, l.outputs});
  launch(threads, [&] { linear(l, start, out.data); });
}

void linear_gradients(Floats x, Floats weight, Floats gradient, OptionalFloats x_gradient,
                      OptionalFloats weight_gradient, OptionalFloats bias_gradient, int threads) {
  const Linear l = linear_of(x, weight);
  gradient.of({l.rows, l.outputs});
  float* of_x = data_of(x_gradient, {l.rows, l.inputs});
  float* of_weight = data_of(weight_gradient, {l.outputs, l.inputs});
  float* of_bias = data_of(bias_gradient, {l.outputs});
  launch(threads, [&] { linear_backward(l, gradient.data, of_x, of_weight, of_bias); });
}

void products(Floats a, Floats b, Floats out, int threads) {
  const Index rows = a.shape[0], depth = a.shape[1], count = b.shape[0], columns = b.shape[2];
  a.of({rows, depth}), b.of({count, depth, columns}), out.of({count, rows, columns});
  launch(threads, [&] { multiply_each(count, rows, depth, columns, a.data, b.data, out.data); });
}

Filtered filtered_of(const Floats& x, bool adjoint, const Floats& out) {
  const Index batch = x.shape[0], length = x.shape[1], channels = x.shape[2];
  require(length > 0, "a series needs at least one step");
  return {batch, length, channels, x.of({batch, length, channels}), out.like(x), adjoint};
}

void moving(Floats x, Index window, bool adjoint, Floats out, int threads) {
  require(0 < window && window < (1 << 30), "the window is out of range");
  const Filtered series = filtered_of(x, adjoint, out);
  launch(threads, [&] { moving_average(series, window); });
}

void exponential(Floats x, float alpha, std::optional<float> beta, bool adjoint, Floats out,
                 int threads) {
  const Filtered series = filtered_of(x, adjoint, out);
  launch(threads, [&] { exponential_average(series, alpha, beta.value_or(0), beta.has_value()); });
}

StridedDepthwise strided_of(const Floats& x, const Floats& weight, Index stride,
                            const Floats& out) {
  const Index batch = x.shape[0], channels = x.shape[1], length = x.shape[2],
              size = weight.shape[2];
  require(0 < size && size <= length && stride > 0 && channels > 0, "nothing to convolve");
  const StridedDepthwise layer{batch,
                               channels,
                               length,
                               size,
                               stride,
                               x.of({batch, channels, length}),
                               weight.of({channels, 1, size})};
  out.of({batch, channels, layer.outputs()});
  return layer;
}

void strided_forward(Floats x, Floats weight, Index stride, Floats out, int threads) {
  const StridedDepthwise layer = strided_of(x, weight, stride, out);
  launch(threads, [&] { strided_depthwise(layer, out.data); });
}

void strided_gradients(Floats x, Floats weight, Index stride, Floats gradient,
                       OptionalFloats x_gradient, Floats weight_gradient, int threads) {
  const StridedDepthwise layer = strided_of(x, weight, stride, gradient);
  float* of_x = x_gradient ? x_gradient->like(x) : nullptr;
  weight_gradient.like(weight);
  launch(threads,
         [&] { strided_depthwise_backward(layer, gradient.data, of_x, weight_gradient.data); });
}

bool centre(Array<double> x, Index season, double least_share, double largest, Floats out,
            Array<double> centres, Array<double> scales) {
  const Index batch = x.shape[0], length = x.shape[1], channels = x.shape[2];
  require(length > 0 && season > 0, "a context needs steps and a season");
  const bool apart = out.shape[2] != channels;
  apart ? out.of({batch * channels, length, 1}) : out.of({batch, length, channels});
  const Contexts contexts{
      batch, length, channels, season, least_share, largest, x.of({batch, length, channels})};
  centres.of({batch, 1, channels}), scales.like(centres);
  const py::gil_scoped_release release;
  return centre_contexts(contexts, apart, out.data, centres.data, scales.data);
}

void standardise_series(Floats x, float epsilon, Floats out, Floats mean, Floats deviation,
                        int threads) {
  const Index batch = x.shape[0], length = x.shape[1], channels = x.shape[2];
  require(length > 0, "a series needs at least one step");
  x.of({batch, length, channels}), out.of({batch, channels, length});
  mean.of({batch, 1, channels}), deviation.of({batch, 1, channels});
  launch(threads, [&] {
    standardise(x.data, batch, length, channels, epsilon, out.data, mean.data, deviation.data);
  });
}

PatchEmbedding embedding_of(const Floats& x, const std::vector<Floats>& arrays, Index stride,
                            double epsilon, const Floats& out) {
  const PatchParameters parameters = Reader(arrays).patch_map(arrays.size() - 2, epsilon);
  const Index batch = x.shape[0], channels = x.shape[1], length = x.shape[2];
  const Index width = arrays[0].shape[0], patch = arrays[0].shape[arrays[0].rank - 1];
  require(0 < stride && stride <= length && patch > 0 && width > 0, "there must be a patch");
  x.of({batch, channels, length}), out.of({batch, channels, width, length / stride});
  return {batch * channels, length, patch, stride, width, x.data, parameters, 0, length / stride};
}

double* moments_of(const PatchEmbedding& l, const std::optional<Array<double>>& moments) {
  require(moments || !l.parameters.norm.uses_batch(), "batch statistics need their moments");
  return moments ? moments->of({l.patch + 1, l.patch}) : nullptr;
}

void patches_forward(Floats x, const std::vector<Floats>& arrays, Index stride, double epsilon,
                     Floats out, OptionalFloats statistics, std::optional<Array<double>> moments,
                     int threads) {
  const PatchEmbedding l = embedding_of(x, arrays, stride, epsilon, out);
  require(statistics || !l.parameters.norm.uses_batch(), "batch statistics need their output");
  float* reported = data_of(statistics, {2, l.width});
  double* measured = moments_of(l, moments);
  launch(threads, [&] { embed_patches(l, out.data, reported, measured); });
}

void patches_gradients(Floats x, const std::vector<Floats>& arrays, Index stride, double epsilon,
                       std::optional<Array<double>> moments, Floats gradient,
                       OptionalFloats x_gradient, const std::vector<Floats>& gradient_arrays,
                       int threads) {
  const PatchEmbedding l = embedding_of(x, arrays, stride, epsilon, gradient);
  require_alike(gradient_arrays, arrays);
  const PatchParameters gradients = Reader(gradient_arrays).patch_map(arrays.size() - 2, epsilon);
  const double* measured = moments_of(l, moments);
  float* of_x = x_gradient ? x_gradient->like(x) : nullptr;
  launch(threads, [&] { embed_patches_backward(l, measured, gradient.data, of_x, gradients); });
}

Signals signals_of(const Floats& x, const Floats& weight) {
  const Signals shape{x.shape[0], 1, x.shape[1], x.shape[2]};
  require(shape.width > 0 && shape.length > 0 && weight.shape[2] > 0, "nothing to convolve");
  x.of({shape.batch, shape.width, shape.length}), weight.of({shape.width, 1, weight.shape[2]});
  return shape;
}

void depthwise_forward(Floats x, Floats weight, OptionalFloats bias, Floats out, int threads) {
  const Signals shape = signals_of(x, weight);
  const float* start = data_of(bias, {shape.width});
  out.like(x);
  launch(threads, [&] { depthwise(shape, x.data, weight.data, weight.shape[2], start, out.data); });
}

void depthwise_gradients(Floats x, Floats weight, Floats gradient, OptionalFloats x_gradient,
                         OptionalFloats weight_gradient, OptionalFloats bias_gradient,
                         int threads) {
  const Signals shape = signals_of(x, weight);
  gradient.like(x);
  float* of_x = x_gradient ? x_gradient->like(x) : nullptr;
  float* of_weight = weight_gradient ? weight_gradient->like(weight) : nullptr;
  float* of_bias = data_of(bias_gradient, {shape.width});
  launch(threads, [&] {
    depthwise_backward(shape, x.data, weight.data, weight.shape[2], gradient.data, of_x, of_weight,
                       of_bias);
  });
}

}  // namespace

void bind_layers(py::module_& module) {
  module.def("dropout", dropout_of);
  module.def("linear", linear_forward);
  module.def("linear_backward", linear_gradients);
  module.def("multiply_each", products);
  module.def("moving_average", moving);
  module.def("exponential_average", exponential);
  module.def("strided_depthwise", strided_forward);
  module.def("strided_depthwise_backward", strided_gradients);
  module.def("centre_contexts", centre);
  module.def("standardise", standardise_series);
  module.def("embed_patches", patches_forward);
  module.def("embed_patches_backward", patches_gradients);
  module.def("depthwise", depthwise_forward);
  module.def("depthwise_backward", depthwise_gradients);
}

}  // namespace tsfast
