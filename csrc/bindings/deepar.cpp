#include "bindings/reader.h"
#include "deepar/densities.h"
#include "deepar/sampling.h"

namespace tsfast {
namespace {

// Each layer's two weights and two biases, in a row.
std::vector<LstmParameters> layers_of(const std::vector<Floats>& arrays, Index inputs,
                                      Index hidden) {
  require(inputs > 0 && hidden > 0 && !arrays.empty() && arrays.size() % 4 == 0,
          "an LSTM needs inputs, units and layers");
  std::vector<LstmParameters> layers;
  for (const Floats* own = arrays.data(); own < arrays.data() + arrays.size();
       own += 4, inputs = hidden)
    layers.push_back({own[0].of({4 * hidden, inputs}),
                      own[1].of({4 * hidden, hidden}),
                      {own[2].of({4 * hidden}), own[3].of({4 * hidden})}});
  return layers;
}

Lstm lstm_of(const Floats& x, const Indices& seeds, const std::vector<Floats>& arrays,
             double probability, const Floats& out, const Floats& tape) {
  const Index batch = x.shape[0], steps = x.shape[1], inputs = x.shape[2], hidden = out.shape[2];
  Lstm network{
      batch, steps, inputs, hidden, x.of({batch, steps, inputs}), layers_of(arrays, inputs, hidden),
      {}};
  const Index layers = network.layers.size();
  out.of({batch, steps, hidden}), seeds.of({layers});
  tape.of({ceil_div(batch, kTapeSamples) * kTapeSamples, layers, steps + 1, 6 * hidden});
  require(reinterpret_cast<std::uintptr_t>(tape.data) % sizeof(Vec) == 0,
          "the tape is not aligned");
  require(0 <= probability && probability <= 1, "a probability must lie between 0 and 1");
  for (Index i = 0; i < layers; ++i) network.dropouts.emplace_back(probability, seeds.data[i]);
  return network;
}

void forward(Floats x, Indices seeds, const std::vector<Floats>& arrays, double probability,
             Floats out, Floats tape, int threads) {
  const Lstm network = lstm_of(x, seeds, arrays, probability, out, tape);
  launch(threads, [&] { lstm(network, out.data, tape.data); });
}

void backward(Floats x, Indices seeds, const std::vector<Floats>& arrays, double probability,
              Floats gradient, Floats tape, OptionalFloats x_gradient,
              const std::vector<Floats>& gradient_arrays, int threads) {
  const Lstm network = lstm_of(x, seeds, arrays, probability, gradient, tape);
  require_alike(gradient_arrays, arrays);
  const auto gradients = layers_of(gradient_arrays, network.inputs, network.hidden);
  float* of_x = x_gradient ? x_gradient->like(x) : nullptr;
  launch(threads, [&] { lstm_backward(network, tape.data, gradient.data, of_x, gradients); });
}

Likelihood likelihood_of(int number) {
  require(0 <= number && number <= 2, "there is no such likelihood");
  return Likelihood(number);
}

void losses(Floats parameters, Floats values, int likelihood, Floats out, Floats slopes,
            int threads) {
  const Index count = values.shape[0];
  parameters.of({count, outputs_of(likelihood_of(likelihood))}), slopes.like(parameters);
  values.of({count}), out.of({count});
  launch(threads, [&] {
    negative_log_densities(Likelihood(likelihood), count, parameters.data, values.data, out.data,
                           slopes.data);
  });
}

void sample(Floats values, Floats features, Floats scales, Indices seeds,
            const std::vector<Floats>& layers, Floats head_weight, Floats head_bias,
            const std::vector<Index>& lags, int likelihood, std::array<float, 3> floors, Floats out,
            int threads) {
  const Index batch = features.shape[0], steps = features.shape[1], width = features.shape[2];
  const Index reach = values.shape[1] - steps, kept = out.shape[1], paths = out.shape[2];
  const Index hidden = head_weight.shape[1];
  require(0 < kept && kept <= steps && 0 <= reach && 0 < paths && paths * steps < (1u << 31),
          "the number of steps or paths is out of range");
  for (Index lag : lags) require(0 < lag && lag <= reach, "a lag reaches past the history");
  const Index outputs = outputs_of(likelihood_of(likelihood));
  Autoregression model{hidden,
                       width,
                       lags,
                       {},
                       head_weight.of({outputs, hidden}),
                       head_bias.of({outputs}),
                       Likelihood(likelihood),
                       {floors[0], floors[1], floors[2]}};
  model.layers = layers_of(layers, lags.size() + width, hidden);
  const Histories histories{batch,
                            reach,
                            steps,
                            values.of({batch, reach + steps}),
                            features.of({batch, steps, width}),
                            scales.of({batch}),
                            seeds.of({batch})};
  out.of({batch, kept, paths});
  launch(threads, [&] { sample_paths(model, histories, kept, paths, out.data); });
}

}  // namespace

void bind_deepar(py::module_& module) {
  module.def("lstm", forward);
  module.def("lstm_backward", backward);
  module.def("negative_log_densities", losses);
  module.def("sample_paths", sample);
}

}  // namespace tsfast
