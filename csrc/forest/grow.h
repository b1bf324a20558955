// Growing classification trees with exact splits.
#pragma once

#include <functional>
#include <vector>

#include "core/simd.h"

namespace tsfast {

// A sample, its weight and its class share one word.
constexpr Index kMostSamples = (1 << 24) - 1, kMostClasses = 1 << 16;

template <class Rank>
struct TrainingSet {
  Index samples, features, classes;
  const double* values;      // [features, samples]
  const Rank* ranks;         // [features, samples]; equal values have neighbouring ranks.
  const Index* distinct;     // [features]: how many different values each has.
  const Index* labels;       // [samples]
  const double* cumulative;  // [samples]: running sums of the chances of being drawn, or null.
};

struct GrowthRules {
  bool gini, bootstrap;
  Index draws, max_features, max_depth, min_samples_split, min_samples_leaf;
  double min_weight_fraction_leaf, min_impurity_decrease;
};

// Nodes are in depth-first order. A leaf has -1 for its children and feature, and `votes` entries
// in the two vote arrays.
struct Tree {
  std::vector<std::int32_t> left, right, feature, samples, votes, vote_class;
  std::vector<double> threshold, impurity, weight, vote_share;
};

// A tree depends on its seed alone. `in_bag` is [trees, samples] or null. The calling thread asks
// `interrupted` a few times a second, and the trees are incomplete once it has said yes.
template <class Rank>
std::vector<Tree> grow_trees(const TrainingSet<Rank>& data, const GrowthRules& rules, Index trees,
                             const Index* seeds, std::uint8_t* in_bag,
                             const std::function<bool()>& interrupted);

}  // namespace tsfast
