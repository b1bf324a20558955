// Impurity criteria. A cost is the sum over a split's two sides of weight times impurity.
//
// Weights are counts of draws and the sums are integers, so a cost does not depend on the order in
// which samples crossed to the left.
#pragma once

#include <cmath>
#include <vector>

#include "core/simd.h"

namespace tsfast {

// The weight of each class that is present in a node.
struct Tally {
  const Index* weights;
  Index classes, total;
};

class Entropy {
 public:
  using Cost = Index;

  explicit Entropy(Index draws) : n_log_n_(draws + 1), both_sides_(3 * draws + 2) {
    unit_ = std::ldexp(1, 56 - std::ilogb(draws + 1));
    for (Index n = 2; n <= draws; ++n) n_log_n_[n] = std::llround(n * std::log2(n) * unit_);
  }

  double weighted_impurity(Cost cost) const { return cost / unit_; }

  Cost unsplit(const Tally& node) const {
    Cost cost = n_log_n_[node.total];
    for (Index k = 0; k < node.classes; ++k) cost -= n_log_n_[node.weights[k]];
    return cost;
  }

  // Tabulates f(left) + f(all - left) for the node's weight, and then for each class's.
  void enter(const Tally& node) {
    Index at = 0;
    const auto tabulate = [&](Index all) {
      for (Index left = 0; left <= all; ++left)
        both_sides_[at++] = n_log_n_[left] + n_log_n_[all - left];
    };
    tabulate(node.total);
    starts_.resize(node.classes), cursors_.resize(node.classes);
    for (Index k = 0; k < node.classes; ++k) starts_[k] = at, tabulate(node.weights[k]);
    all_right_ = n_log_n_[node.total] - unsplit(node);
  }

  // Returns a function that moves one sample to the left, and gives the cost of a split after it.
  TSFAST_INLINE auto sweep() {
    for (std::size_t k = 0; k < starts_.size(); ++k) cursors_[k] = starts_[k];
    return [table = both_sides_.data(), cursors = cursors_.data(), classes = all_right_](
               Index k, Index weight, Index left) mutable {
      const Index from = cursors[k], to = cursors[k] = from + weight;
      classes += table[to] - table[from];
      return table[left] - classes;
    };
  }

 private:
  double unit_;
  Cost all_right_ = 0;
  std::vector<Cost> n_log_n_, both_sides_;
  std::vector<Index> starts_, cursors_;
};

class Gini {
 public:
  using Cost = double;

  explicit Gini(Index) {}

  double weighted_impurity(Cost cost) const { return cost; }

  Cost unsplit(const Tally& node) const { return node.total - double(squares(node)) / node.total; }

  void enter(const Tally& node) { node_ = node; }

  TSFAST_INLINE auto sweep() {
    moved_.assign(node_.classes, 0);
    return [node = node_, moved = moved_.data(), on_left = Index{0}, on_right = squares(node_)](
               Index k, Index weight, Index left) mutable {
      on_left += weight * (2 * moved[k] + weight);
      on_right -= weight * (2 * (node.weights[k] - moved[k]) - weight);
      moved[k] += weight;
      return node.total - (double(on_left) / left + double(on_right) / (node.total - left));
    };
  }

 private:
  static Index squares(const Tally& node) {
    Index sum = 0;
    for (Index k = 0; k < node.classes; ++k) sum += node.weights[k] * node.weights[k];
    return sum;
  }

  Tally node_{};
  std::vector<Index> moved_;
};

}  // namespace tsfast
