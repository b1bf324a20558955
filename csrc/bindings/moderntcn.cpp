// A block's arrays come as one list. `layout` says how many belong to each of its seven parts: two
// kernels with their norms, the norm over features, and two feed-forwards.
#include "bindings/reader.h"
#include "moderntcn/forecast.h"

namespace tsfast {
namespace {

using Layout = std::array<Index, 7>;

class BlockReader : public Reader {
 public:
  BlockReader(const std::vector<Floats>& arrays, const Signals& shape)
      : Reader(arrays), shape_(shape) {}

  LargeKernel::Branch branch(Index kernels, Index norm_arrays, double epsilon) {
    if (kernels == 0) return {};
    const Floats& kernel = next();
    const Index size = kernel.shape[2];
    require(size > 0, "a kernel needs taps");
    return {kernel.of({shape_.channels(), 1, size}), size,
            norm(norm_arrays, shape_.channels(), epsilon)};
  }

  FeedForward feed_forward(Index count, Index groups, Index width) {
    if (count == 0) return {};
    const Floats& first = next();
    const Index hidden = first.shape[0] / groups;
    require(hidden > 0, "a feed-forward needs a hidden layer");
    return {groups,
            width,
            hidden,
            first.of({groups * hidden, width, 1}),
            next().of({groups * hidden}),
            next().of({groups * width, hidden, 1}),
            next().of({groups * width})};
  }

 private:
  const Signals shape_;
};

struct Settings {
  Layout layout;
  std::array<double, 3> epsilons;
  std::array<double, 4> probabilities;
};

BlockParameters parameters_of(BlockReader&& reader, const Signals& shape,
                              const Settings& settings) {
  const Layout& layout = settings.layout;
  require(layout[0] > 0 && layout[4] >= 2 && layout[5] > 0, "a block lacks a part");
  return {{{reader.branch(layout[0], layout[1], settings.epsilons[0]),
            reader.branch(layout[2], layout[3], settings.epsilons[1])},
           reader.norm(layout[4], shape.width, settings.epsilons[2])},
          reader.feed_forward(layout[5], shape.groups, shape.width),
          reader.feed_forward(layout[6], shape.width, shape.groups)};
}

Block block_of(const Floats& x, const std::vector<Floats>& arrays,
               const std::optional<Indices>& seeds, const Settings& settings) {
  const Signals shape{x.shape[0], x.shape[1], x.shape[2], x.shape[3]};
  require(x.rank == 4 && shape.channels() > 0 && shape.length > 0, "expected four axes");
  const auto dropout = [&](int i) {
    const double probability = settings.probabilities[i];
    require(0 <= probability && probability <= 1, "a probability must lie between 0 and 1");
    return seeds ? Dropout(probability, seeds->of({4})[i]) : Dropout();
  };
  return {shape,
          x.data,
          parameters_of({arrays, shape}, shape, settings),
          {dropout(0), dropout(1)},
          {dropout(2), dropout(3)}};
}

void forward(Floats x, const std::vector<Floats>& arrays, const std::optional<Indices>& seeds,
             Layout layout, std::array<double, 3> epsilons, std::array<double, 4> probabilities,
             Floats out, OptionalFloats statistics, OptionalFloats moments, OptionalFloats mixed,
             int threads) {
  const Block block = block_of(x, arrays, seeds, {layout, epsilons, probabilities});
  const Index channels = block.shape.channels();
  out.like(x);
  float* reported = data_of(statistics, {2, 2 * channels + block.shape.width});
  float* measured = data_of(moments, {kMoments, channels});
  float* kept = mixed ? mixed->like(x) : nullptr;
  require((reported && measured) || !block.parameters.large_kernel.uses_batch(),
          "batch statistics need their outputs");
  launch(threads, [&] { tcn_block(block, out.data, reported, measured, kept); });
}

void backward(Floats x, const std::vector<Floats>& arrays, const std::optional<Indices>& seeds,
              Layout layout, std::array<double, 3> epsilons, std::array<double, 4> probabilities,
              Floats moments, Floats mixed, Floats gradient, Floats x_gradient,
              const std::vector<Floats>& gradient_arrays, int threads) {
  const Settings settings{layout, epsilons, probabilities};
  const Block block = block_of(x, arrays, seeds, settings);
  require_alike(gradient_arrays, arrays);
  const BlockParameters gradients =
      parameters_of({gradient_arrays, block.shape}, block.shape, settings);
  moments.of({kMoments, block.shape.channels()}), mixed.like(x), gradient.like(x),
      x_gradient.like(x);
  launch(threads, [&] {
    tcn_block_backward(block, moments.data, mixed.data, gradient.data, x_gradient.data, gradients);
  });
}

// For one sample, which is still to be given. The arrays are the stem's six, the block's, and the
// head's two.
Forecaster forecaster_of(const std::vector<Floats>& arrays, Index length, Index variables,
                         float epsilon, Index stride, Layout layout,
                         std::array<double, 4> epsilons) {
  require(arrays.size() > 8, "a forecaster has too few arrays");
  const Floats &weight = arrays.front(), &head = arrays[arrays.size() - 2];
  const Index width = weight.shape[0], patch = weight.shape[2], horizon = head.shape[0];
  require(0 < stride && stride <= length && patch > 0 && variables > 0 && width > 0,
          "there must be a patch");
  const Signals shape{1, variables, width, length / stride};
  BlockReader reader(arrays, shape);
  const PatchParameters stem = reader.patch_map(4, epsilons[0]);
  const Settings settings{layout, {epsilons[1], epsilons[2], epsilons[3]}, {}};
  const BlockParameters block = parameters_of(std::move(reader), shape, settings);
  require(!block.large_kernel.uses_batch(), "a whole forecast takes running statistics");
  return {1,
          length,
          variables,
          patch,
          stride,
          width,
          horizon,
          nullptr,
          epsilon,
          stem,
          block,
          head.of({horizon, width * shape.length}),
          arrays.back().of({horizon}),
          nullptr};
}

void run_forecaster(Forecaster model, const Floats& x, const Floats& out, int threads) {
  model.batch = x.shape[0];
  model.x = x.of({model.batch, model.length, model.variables});
  out.of({model.batch, model.horizon, model.variables});
  launch(threads, [&] { forecast(model, out.data); });
}

void whole_forecast(Floats x, const std::vector<Floats>& arrays, float epsilon, Index stride,
                    Layout layout, std::array<double, 4> epsilons, Floats out, int threads) {
  run_forecaster(forecaster_of(arrays, x.shape[1], x.shape[2], epsilon, stride, layout, epsilons),
                 x, out, threads);
}

// A block on running statistics, folded once.
class FrozenBlock {
 public:
  FrozenBlock(const py::tuple& arrays, Index variables, Index width, Layout layout, double epsilon)
      : arrays_(arrays),
        shape_{1, variables, width, 1},
        parameters_(
            read(arrays.cast<std::vector<Floats>>(), {layout, {epsilon, epsilon, epsilon}, {}})),
        taps_(allocate<Vec>(FoldedKernel::vectors(shape_, parameters_.large_kernel))),
        kernel(shape_, parameters_.large_kernel, Norms(shape_, parameters_.large_kernel, nullptr),
               taps_.get()) {}

  void apply(Floats x, Floats out, int threads) const {
    const Signals shape{x.shape[0], shape_.groups, shape_.width, x.shape[3]};
    require(shape.length > 0, "a block needs tokens");
    x.of({shape.batch, shape.groups, shape.width, shape.length}), out.like(x);
    launch(threads,
           [&] { apply_block({shape, x.data, parameters_, {}, {}}, kernel, out.data, nullptr); });
  }

  bool is_block_of(const Forecaster& f) const {
    return f.variables == shape_.groups && f.width == shape_.width &&
           f.block.large_kernel.size() == parameters_.large_kernel.size();
  }

 private:
  BlockParameters read(const std::vector<Floats>& arrays, const Settings& settings) const {
    require(shape_.groups > 0 && shape_.width > 0, "a block needs channels");
    const BlockParameters parameters = parameters_of({arrays, shape_}, shape_, settings);
    require(!parameters.large_kernel.uses_batch(), "a frozen block takes running statistics");
    return parameters;
  }

  const py::tuple arrays_;  // Keeps the parameters' memory alive.
  const Signals shape_;
  const BlockParameters parameters_;
  const Buffer<Vec> taps_;

 public:
  const FoldedKernel kernel;
};

// `whole_forecast` with its arguments read once.
class FrozenForecaster {
 public:
  FrozenForecaster(const py::tuple& arrays, const FrozenBlock& block, Index length, Index variables,
                   float epsilon, Index stride, Layout layout, std::array<double, 4> epsilons)
      : arrays_(arrays),
        model_(forecaster_of(arrays.cast<std::vector<Floats>>(), length, variables, epsilon, stride,
                             layout, epsilons)) {
    require(block.is_block_of(model_), "the forecaster has another block");
    model_.kernel = &block.kernel;
  }

  void apply(Floats x, Floats out, int threads) const { run_forecaster(model_, x, out, threads); }

 private:
  const py::tuple arrays_;
  Forecaster model_;
};

}  // namespace

void bind_moderntcn(py::module_& module) {
  py::class_<FrozenBlock>(module, "FrozenBlock", py::module_local())
      .def(py::init<py::tuple, Index, Index, Layout, double>())
      .def("apply", &FrozenBlock::apply);
  py::class_<FrozenForecaster>(module, "FrozenForecaster", py::module_local())
      .def(py::init<py::tuple, const FrozenBlock&, Index, Index, float, Index, Layout,
                    std::array<double, 4>>(),
           py::keep_alive<1, 3>())
      .def("apply", &FrozenForecaster::apply);
  module.def("tcn_forecast", whole_forecast);
  module.def("tcn_block", forward);
  module.def("tcn_block_backward", backward);
}

}  // namespace tsfast
