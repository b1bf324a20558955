#include <pybind11/numpy.h>

#include "bindings/array.h"
#include "forest/grow.h"
#include "forest/predict.h"

namespace tsfast {
namespace {

using Reals = Array<double>;
using Int32s = Array<std::int32_t>;
using Flags = std::optional<Array<std::uint8_t>>;

WindowPlan plan_of(const Indices& rows, Index length) {
  const Index count = rows.shape[0];
  const WindowPlan plan{reinterpret_cast<const Interval*>(rows.of({count, 4})), count, length};
  for (const Interval* w = plan.windows; w < plan.windows + count; ++w)
    require(0 <= w->start && w->start <= w->pivot && w->pivot < w->end && w->end <= length &&
                0 <= w->number && w->number < count,
            "a window is out of range");
  return plan;
}

template <class T>
void features(Array<T> x, Indices windows, Array<T> out, bool transposed, int threads) {
  const Index rows = x.shape[0], channels = x.shape[1];
  const WindowPlan plan = plan_of(windows, x.shape[2]);
  x.of({rows, channels, plan.length});
  const Index count = channels * plan.features();
  transposed ? out.of({count, rows}) : out.of({rows, count});
  launch(threads, [&] { window_features(plan, rows, channels, x.data, out.data, transposed); });
}

template <class T>
void features_backward(Array<T> x, Indices windows, Array<T> gradient, Array<T> out, int threads) {
  const Index rows = x.shape[0];
  const WindowPlan plan = plan_of(windows, x.shape[1]);
  x.of({rows, plan.length}), gradient.of({rows, plan.features()}), out.like(x);
  launch(threads, [&] { window_features_backward(plan, rows, x.data, gradient.data, out.data); });
}

// Frees each tree's part as it goes.
template <class T>
py::array_t<T> joined(std::vector<Tree>& trees, std::vector<T> Tree::* field) {
  Index size = 0;
  for (const Tree& tree : trees) size += (tree.*field).size();
  py::array_t<T> all(size);
  T* to = all.mutable_data();
  for (Tree& tree : trees) {
    const std::vector<T> part = std::move(tree.*field);
    to = std::copy(part.begin(), part.end(), to);
  }
  return all;
}

// `ranks` must hold a permutation for each feature.
template <class Rank>
py::dict grow(Reals values, Array<Rank> ranks, Indices distinct, Indices labels, Index classes,
              std::optional<Reals> cumulative, const GrowthRules& rules, Indices seeds,
              Flags in_bag, int threads) {
  const Index count = seeds.shape[0], features = values.shape[0], n = values.shape[1];
  const TrainingSet<Rank> data{n,
                               features,
                               classes,
                               values.of({features, n}),
                               ranks.of({features, n}),
                               distinct.of({features}),
                               labels.of({n}),
                               cumulative ? cumulative->of({n}) : nullptr};
  require(0 < n && n <= kMostSamples && 0 < rules.draws && rules.draws <= kMostSamples &&
              classes <= kMostClasses && (rules.bootstrap || rules.draws == n),
          "the training set's size is out of range");
  for (Index i = 0; i < n; ++i)
    require(0 <= labels.data[i] && labels.data[i] < classes, "a label is out of range");
  seeds.of({count});
  std::uint8_t* drawn = in_bag ? in_bag->of({count, n}) : nullptr;
  std::vector<Tree> trees;
  launch(threads, [&] {
    trees = grow_trees(data, rules, count, seeds.data, drawn, [] {
      const py::gil_scoped_acquire acquire;
      return PyErr_CheckSignals() != 0;
    });
  });
  if (PyErr_Occurred()) throw py::error_already_set();

  py::array_t<Index> roots(count + 1);
  roots.mutable_at(0) = 0;
  for (Index i = 0; i < count; ++i) roots.mutable_at(i + 1) = roots.at(i) + trees[i].left.size();
  py::dict flat;
  flat["roots"] = roots;
  flat["left"] = joined(trees, &Tree::left);
  flat["right"] = joined(trees, &Tree::right);
  flat["feature"] = joined(trees, &Tree::feature);
  flat["threshold"] = joined(trees, &Tree::threshold);
  flat["impurity"] = joined(trees, &Tree::impurity);
  flat["samples"] = joined(trees, &Tree::samples);
  flat["weight"] = joined(trees, &Tree::weight);
  flat["votes"] = joined(trees, &Tree::votes);
  flat["vote_class"] = joined(trees, &Tree::vote_class);
  flat["vote_share"] = joined(trees, &Tree::vote_share);
  return flat;
}

Forest pack_forest(Index features, Index classes, Indices roots, Int32s left, Int32s right,
                   Int32s feature, Reals threshold, Int32s votes, Int32s vote_class,
                   Reals vote_share) {
  const Index trees = roots.shape[0] - 1, nodes = left.shape[0], all_votes = vote_class.shape[0];
  return Forest({trees, nodes, all_votes, features, classes, roots.of({trees + 1}),
                 left.of({nodes}), right.like(left), feature.like(left), votes.like(left),
                 vote_class.of({all_votes}), threshold.of({nodes}), vote_share.of({all_votes})});
}

// `plan` is where the input's plan, if it has one, is kept.
ForestInput input_of(const Forest& forest, const Reals& x, const std::optional<Indices>& windows,
                     WindowPlan& plan) {
  if (!windows) return {x.shape[1], 1, x.of({forest.features(), x.shape[1]}), nullptr};
  plan = plan_of(*windows, x.shape[2]);
  require(x.shape[1] * plan.features() == forest.features(), "the forest has other features");
  return {x.shape[0], x.shape[1], x.of({x.shape[0], x.shape[1], plan.length}), &plan};
}

void vote(const Forest& forest, Reals x, std::optional<Indices> windows, Flags skip, Reals out,
          int threads) {
  WindowPlan plan;
  const ForestInput input = input_of(forest, x, windows, plan);
  const std::uint8_t* skipped = skip ? skip->of({forest.trees(), input.rows}) : nullptr;
  out.of({input.rows, forest.classes()});
  launch(threads, [&] { forest.vote(input, skipped, out.data); });
}

void apply(const Forest& forest, Reals x, std::optional<Indices> windows, Indices out,
           int threads) {
  WindowPlan plan;
  const ForestInput input = input_of(forest, x, windows, plan);
  out.of({input.rows, forest.trees()});
  launch(threads, [&] { forest.apply(input, out.data); });
}

}  // namespace

void bind_forest(py::module_& module) {
  module.def("window_features", features<double>).def("window_features", features<float>);
  module.def("window_features_backward", features_backward<double>);
  module.def("window_features_backward", features_backward<float>);
  module.attr("MOST_SAMPLES") = kMostSamples, module.attr("MOST_CLASSES") = kMostClasses;
  py::class_<GrowthRules>(module, "GrowthRules", py::module_local())
      .def(py::init<bool, bool, Index, Index, Index, Index, Index, double, double>(),
           py::arg("gini"), py::arg("bootstrap"), py::arg("draws"), py::arg("max_features"),
           py::arg("max_depth"), py::arg("min_samples_split"), py::arg("min_samples_leaf"),
           py::arg("min_weight_fraction_leaf"), py::arg("min_impurity_decrease"));
  module.def("grow_trees", grow<std::uint16_t>).def("grow_trees", grow<std::uint32_t>);
  py::class_<Forest>(module, "Forest", py::module_local())
      .def(py::init(&pack_forest))
      .def("vote", vote)
      .def("apply", apply);
}

}  // namespace tsfast
