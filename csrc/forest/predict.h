// A forest packed for prediction.
#pragma once

#include <vector>

#include "forest/windows.h"

namespace tsfast {

// The trees of grow.h end to end. Children are numbered within their tree.
struct FlatTrees {
  Index trees, nodes, all_votes, features, classes;
  const Index* roots;  // [trees + 1]
  const std::int32_t *left, *right, *feature, *votes, *vote_class;
  const double *threshold, *vote_share;
};

// Series whose window features are computed on the way or, without a plan, the features themselves.
struct ForestInput {
  Index rows, channels;
  const double* values;    // [rows, channels, length], or [features, rows]
  const WindowPlan* plan;  // or null
};

class Forest {
 public:
  // Keeps a copy, and throws unless every walk stays inside it and ends.
  explicit Forest(const FlatTrees& flat);

  Index trees() const { return trees_; }
  Index features() const { return features_; }
  Index classes() const { return classes_; }

  // out [rows, classes] is the sum of the trees' votes, bar those where `skip` [trees, rows] is
  // set.
  void vote(const ForestInput& input, const std::uint8_t* skip, double* out) const;
  // out [rows, trees] is each row's leaf.
  void apply(const ForestInput& input, Index* out) const;

 private:
  // Siblings are neighbours. A leaf is its own left child, and its threshold is a NaN, which
  // nothing exceeds, with the number of its ballot in the low bits.
  struct Node {
    double threshold;
    std::int32_t offset, left;
  };
  struct Vote {
    Index label;
    double share;
  };

  template <class Arrive>
  void walk(const ForestInput& input, Arrive arrive) const;

  Index trees_, features_, classes_;
  Buffer<Node> nodes_;         // The roots come first.
  std::vector<Index> starts_;  // Where each tree's other nodes start.
  std::vector<std::int32_t> numbers_;
  // Ballots under `classes_` are a whole vote for that class; the others are ranges of `votes_`.
  std::vector<Index> ballots_{0};
  std::vector<Vote> votes_;
};

}  // namespace tsfast
