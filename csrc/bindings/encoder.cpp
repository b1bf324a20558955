// The layers of an encoder, other than the linear ones.
#include "bindings/array.h"
#include "layers/activation.h"
#include "layers/attention.h"
#include "layers/layer_norm.h"

namespace tsfast {
namespace {

void activation(Floats x, std::optional<Indices> seed, bool relu, double probability,
                OptionalFloats gradient, Floats out, int threads) {
  const Index count = x.shape[0];
  x.of({count}), out.like(x);
  const Dropout dropout = checked_dropout(probability, seed);
  const float* of_out = data_of(gradient, {count});
  launch(threads, [&] {
    gradient ? activate_backward(relu, dropout, x.data, of_out, count, out.data)
             : activate(relu, dropout, x.data, count, out.data);
  });
}

AddedNorm norm_of(const Floats& x, const OptionalFloats& branch, const std::optional<Indices>& seed,
                  double probability, const Floats& weight, float epsilon) {
  const Index rows = x.shape[0], width = x.shape[1];
  require(width > 0, "a norm needs features");
  return {rows,
          width,
          x.of({rows, width}),
          data_of(branch, {rows, width}),
          checked_dropout(probability, seed),
          weight.of({width}),
          epsilon};
}

void norm_forward(Floats x, OptionalFloats branch, std::optional<Indices> seed, double probability,
                  Floats weight, float epsilon, Floats bias, Floats out, int threads) {
  const AddedNorm layer = norm_of(x, branch, seed, probability, weight, epsilon);
  bias.like(weight), out.like(x);
  launch(threads, [&] { layer_norm(layer, bias.data, out.data); });
}

void norm_backward(Floats x, OptionalFloats branch, std::optional<Indices> seed, double probability,
                   Floats weight, float epsilon, Floats gradient, Floats x_gradient,
                   Floats weight_gradient, Floats bias_gradient, OptionalFloats branch_gradient,
                   int threads) {
  const AddedNorm layer = norm_of(x, branch, seed, probability, weight, epsilon);
  gradient.like(x), x_gradient.like(x), weight_gradient.like(weight), bias_gradient.like(weight);
  float* of_branch = data_of(branch_gradient, {layer.rows, layer.width});
  launch(threads, [&] {
    layer_norm_backward(layer, gradient.data, x_gradient.data, of_branch, weight_gradient.data,
                        bias_gradient.data);
  });
}

Attention attention_of(const Floats& query, const Floats& key, const Floats& value,
                       const OptionalFloats& bias, const std::optional<Indices>& seed, float scale,
                       double probability, const Floats& out) {
  const auto [batch, queries, heads, key_width] = query.shape;
  const Index keys = key.shape[1], value_width = value.shape[3];
  require(queries > 0 && keys > 0 && key_width > 0 && value_width > 0,
          "attention needs tokens and features");
  out.of({batch, queries, heads, value_width});
  return {batch,
          heads,
          queries,
          keys,
          key_width,
          value_width,
          query.of({batch, queries, heads, key_width}),
          key.of({batch, keys, heads, key_width}),
          value.of({batch, keys, heads, value_width}),
          scale,
          checked_dropout(probability, seed),
          data_of(bias, {batch, heads, keys, queries})};
}

void attention_forward(Floats query, Floats key, Floats value, OptionalFloats bias,
                       std::optional<Indices> seed, float scale, double probability, Floats out,
                       int threads) {
  const Attention attention = attention_of(query, key, value, bias, seed, scale, probability, out);
  launch(threads, [&] { attend(attention, out.data); });
}

void attention_backward(Floats query, Floats key, Floats value, OptionalFloats bias,
                        std::optional<Indices> seed, float scale, double probability,
                        Floats gradient, Floats of_query, Floats of_key, Floats of_value,
                        OptionalFloats of_bias, int threads) {
  const Attention attention =
      attention_of(query, key, value, bias, seed, scale, probability, gradient);
  of_query.like(query), of_key.like(key), of_value.like(value);
  float* bias_gradient =
      data_of(of_bias, {attention.batch, attention.heads, attention.keys, attention.queries});
  launch(threads, [&] {
    attend_backward(attention, gradient.data, of_query.data, of_key.data, of_value.data,
                    bias_gradient);
  });
}

}  // namespace

void bind_encoder(py::module_& module) {
  module.def("activate", activation);
  module.def("layer_norm", norm_forward);
  module.def("layer_norm_backward", norm_backward);
  module.def("attend", attention_forward);
  module.def("attend_backward", attention_backward);
}

}  // namespace tsfast
