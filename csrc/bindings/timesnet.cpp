#include "bindings/array.h"
#include "timesnet/mix.h"
#include "timesnet/periods.h"

namespace tsfast {
namespace {

// An Inception layer's weights and biases.
using Parameters = std::pair<std::vector<Floats>, std::vector<Floats>>;

Inception inception_of(const Parameters& parameters) {
  const auto& [weights, biases] = parameters;
  require(!weights.empty() && (biases.empty() || biases.size() == weights.size()),
          "an Inception layer needs kernels, and a bias for each or for none");
  Inception layer{weights[0].shape[1], weights[0].shape[0], {}, {}};
  require(layer.inputs > 0 && layer.outputs > 0, "an Inception layer needs channels");
  for (const Floats& weight : weights) {
    const Pair size{weight.shape[2], weight.shape[3]};
    require(size[0] % 2 == 1 && size[1] % 2 == 1, "kernel sizes must be odd");
    layer.kernels.push_back({weight.of({layer.outputs, layer.inputs, size[0], size[1]}), size});
  }
  for (const Floats& bias : biases) layer.biases.push_back(bias.of({layer.outputs}));
  return layer;
}

std::optional<Inception> gradients_of(const std::optional<Parameters>& arrays,
                                      const Inception& layer) {
  if (!arrays) return std::nullopt;
  Inception gradients = inception_of(*arrays);
  require(gradients.inputs == layer.inputs && gradients.outputs == layer.outputs &&
              gradients.radius() == layer.radius(),
          "gradients must have their parameters' shapes");
  return gradients;
}

template <class T>
T* pointer_to(std::optional<T>& value) {
  return value ? &*value : nullptr;
}

// A kernel works on a copy of a cache. The copy is taken and put back under the GIL, which is all
// the locking that threads sharing a model need.
class CacheCopy {
 public:
  explicit CacheCopy(KernelCache* shared) : shared_(shared) {
    if (shared) copy_ = *shared;
  }
  ~CacheCopy() {
    if (shared_) *shared_ = std::move(copy_);
  }
  KernelCache* get() { return shared_ ? &copy_ : nullptr; }

 private:
  KernelCache *shared_, copy_;
};

Series series_of(const Floats& x) {
  require(x.rank == 3 && x.shape[1] > 0 && x.shape[2] > 0, "expected [batch, length, channels]");
  return {x.data, x.shape[0], x.shape[1], x.shape[2]};
}

const Index* within(const Index* values, Index count, Index most) {
  require(std::all_of(values, values + count, [&](Index v) { return 1 <= v && v <= most; }),
          "a period or frequency is out of range");
  return values;
}

void spectrum_of(Floats x, Floats spectrum, int threads) {
  const Series series = series_of(x);
  spectrum.of({series.batch, series.length / 2 + 1});
  launch(threads, [&] { amplitude_spectrum(series, spectrum.data); });
}

void strongest(Floats spectrum, Index length, bool per_sample, float noise_floor, Floats amplitudes,
               Indices frequencies, Indices periods, int threads) {
  const Index batch = spectrum.shape[0], bins = length / 2 + 1, k = frequencies.shape[1];
  spectrum.of({batch, bins}), amplitudes.of({batch, k});
  frequencies.of({batch, k}), periods.of({batch, k});
  require(0 < k && k < bins, "k must be positive and less than the number of bins");
  launch(threads, [&] {
    strongest_frequencies(spectrum.data, batch, bins, k, per_sample, noise_floor, frequencies.data,
                          amplitudes.data);
    for (Index i = 0; i < batch * k; ++i) periods.data[i] = length / frequencies.data[i];
  });
}

void strongest_backward(Floats x, Floats amplitudes, Indices frequencies, Floats gradient,
                        Floats x_gradient, int threads) {
  const Series s = series_of(x);
  const Index k = frequencies.shape[1];
  within(frequencies.of({s.batch, k}), s.batch * k, s.length / 2);
  amplitudes.of({s.batch, k}), gradient.of({s.batch, k});
  x_gradient.of({s.batch, s.length, s.channels});
  launch(threads, [&] {
    amplitudes_backward(s, k, frequencies.data, amplitudes.data, gradient.data, x_gradient.data);
  });
}

std::vector<ImageGroup> images_of(const Inception& layer, const Floats& x, const Floats& out,
                                  const Floats* x_gradient) {
  const Index batch = x.shape[0], height = x.shape[1], width = x.shape[2], cells = height * width;
  require(cells > 0, "images must not be empty");
  x.of({batch, height, width, layer.inputs}), out.of({batch, height, width, layer.outputs});
  if (x_gradient) x_gradient->of({batch, height, width, layer.inputs});
  ImageGroup group{height, width, cells, cells, {}};
  for (Index i = 0; i < batch; ++i) {
    group.images.push_back({x.data + i * cells * layer.inputs, out.data + i * cells * layer.outputs,
                            x_gradient ? x_gradient->data + i * cells * layer.inputs : nullptr});
  }
  return {std::move(group)};
}

void inception(Floats x, const Parameters& parameters, KernelCache* cache, Floats out,
               int threads) {
  const Inception layer = inception_of(parameters);
  const auto images = images_of(layer, x, out, nullptr);
  CacheCopy copy(cache);
  launch(threads, [&] { convolve(layer, images, Write::kAssign, copy.get()); });
}

void inception_backward(Floats x, const Parameters& parameters, Floats out_gradient,
                        Floats x_gradient, const std::optional<Parameters>& gradient_arrays,
                        int threads) {
  const Inception layer = inception_of(parameters);
  auto gradients = gradients_of(gradient_arrays, layer);
  const auto images = images_of(layer, x, out_gradient, &x_gradient);
  launch(threads, [&] { convolve_backward(layer, images, pointer_to(gradients)); });
}

Mixture mixture_of(const Floats& x, const Indices& periods, const Floats& amplitudes,
                   float negligible, const Inception& first, const Inception& second) {
  const Series s = series_of(x);
  const Index k = periods.shape[1];
  require(k > 0, "a block needs at least one period");
  Mixture m{s.batch,
            s.length,
            k,
            s.x,
            within(periods.of({s.batch, k}), s.batch * k, s.length),
            amplitudes.of({s.batch, k}),
            negligible,
            first,
            second};
  require(m.first.inputs == s.channels && m.second.inputs == m.first.outputs &&
              m.second.outputs == s.channels,
          "the two layers must map the input's channels back to themselves");
  return m;
}

void run_mixture(const Mixture& m, KernelCache* first, KernelCache* second, const Floats& out,
                 int threads) {
  out.of({m.batch, m.length, m.first.inputs});
  CacheCopy first_copy(first), second_copy(second);
  launch(threads, [&] { mix_periods(m, first_copy.get(), second_copy.get(), out.data); });
}

void mix(Floats x, Indices periods, Floats amplitudes, float negligible, const Parameters& first,
         const Parameters& second, KernelCache* first_cache, KernelCache* second_cache, Floats out,
         int threads) {
  const Mixture m =
      mixture_of(x, periods, amplitudes, negligible, inception_of(first), inception_of(second));
  run_mixture(m, first_cache, second_cache, out, threads);
}

// A block's two layers, prepared once.
class FrozenMixer {
 public:
  FrozenMixer(const py::tuple& first, const py::tuple& second)
      : arrays_(py::make_tuple(first, second)),
        layers_{inception_of(first.cast<Parameters>()), inception_of(second.cast<Parameters>())},
        caches_{KernelCache(layers_[0]), KernelCache(layers_[1])} {}

  void mix(Floats x, Indices periods, Floats amplitudes, float negligible, Floats out,
           int threads) {
    const Mixture m = mixture_of(x, periods, amplitudes, negligible, layers_[0], layers_[1]);
    run_mixture(m, &caches_[0], &caches_[1], out, threads);
  }

 private:
  const py::tuple arrays_;  // Keeps the layers' memory alive.
  const Inception layers_[2];
  KernelCache caches_[2];
};

void mix_backward(Floats x, Indices periods, Floats amplitudes, float negligible,
                  const Parameters& first, const Parameters& second, Floats out_gradient,
                  Floats x_gradient, Floats amplitudes_gradient,
                  const std::optional<Parameters>& first_arrays,
                  const std::optional<Parameters>& second_arrays, int threads) {
  const Mixture m =
      mixture_of(x, periods, amplitudes, negligible, inception_of(first), inception_of(second));
  auto first_gradients = gradients_of(first_arrays, m.first);
  auto second_gradients = gradients_of(second_arrays, m.second);
  out_gradient.of({m.batch, m.length, m.first.inputs});
  const MixtureGradients gradients{x_gradient.of({m.batch, m.length, m.first.inputs}),
                                   amplitudes_gradient.of({m.batch, m.branches}),
                                   pointer_to(first_gradients), pointer_to(second_gradients)};
  launch(threads, [&] { mix_periods_backward(m, out_gradient.data, gradients); });
}

}  // namespace

void bind_timesnet(py::module_& module) {
  py::class_<KernelCache>(module, "KernelCache", py::module_local())
      .def(py::init<>())
      .def_property_readonly("nbytes", &KernelCache::bytes);
  py::class_<FrozenMixer>(module, "FrozenMixer", py::module_local())
      .def(py::init<py::tuple, py::tuple>())
      .def("mix", &FrozenMixer::mix);
  module.def("amplitude_spectrum", spectrum_of);
  module.def("strongest_frequencies", strongest);
  module.def("amplitudes_backward", strongest_backward);
  module.def("inception", inception);
  module.def("inception_backward", inception_backward);
  module.def("mix_periods", mix);
  module.def("mix_periods_backward", mix_backward);
}

}  // namespace tsfast
