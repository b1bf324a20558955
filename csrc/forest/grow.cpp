#include "forest/grow.h"

#include <atomic>
#include <chrono>
#include <limits>
#include <numeric>
#include <thread>

#include "core/parallel.h"
#include "forest/criteria.h"
#include "forest/order.h"

namespace tsfast {
namespace {

// SplitMix64.
struct Random {
  std::uint64_t state;

  std::uint64_t next() {
    std::uint64_t z = state += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
  }
  Index below(Index limit) { return static_cast<unsigned __int128>(next()) * limit >> 64; }
  double uniform() { return (next() >> 11) * 0x1p-53; }
};

class Interruption {
  using Clock = std::chrono::steady_clock;

 public:
  explicit Interruption(const std::function<bool()>& ask) : ask_(ask) {}

  bool happened() const { return happened_.load(std::memory_order_relaxed); }
  void poll() {
    if (std::this_thread::get_id() != caller_ || happened() || Clock::now() < next_) return;
    happened_ = ask_();
    next_ = Clock::now() + kPause;
  }

 private:
  static constexpr std::chrono::milliseconds kPause{50};
  const std::function<bool()>& ask_;
  const std::thread::id caller_ = std::this_thread::get_id();
  Clock::time_point next_ = Clock::now() + kPause;
  std::atomic<bool> happened_{false};
};

// A drawn sample. Its class is numbered among those present in its node.
struct Item {
  std::uint64_t bits;

  static Item of(Index sample, Index weight, Index k) {
    return {std::uint64_t(weight) << 40 | std::uint64_t(sample) << 16 | std::uint64_t(k)};
  }
  Index weight() const { return bits >> 40; }
  Index sample() const { return bits >> 16 & kMostSamples; }
  Index k() const { return bits & (kMostClasses - 1); }
};

template <class Rank, class Criterion>
class Grower {
 public:
  Grower(const TrainingSet<Rank>& data, const GrowthRules& rules, Interruption& interruption)
      : data_(data),
        rules_(rules),
        least_weight_(rules.min_weight_fraction_leaf * rules.draws),
        interruption_(interruption),
        criterion_(rules.draws),
        sorter_(data.samples),
        items_(data.samples),
        sorted_(data.samples),
        features_(data.features),
        place_of_class_(data.classes, -1) {
    std::iota(features_.begin(), features_.end(), 0);
  }

  Tree grow(Index seed, std::uint8_t* in_bag) {
    random_.state = seed;
    Tree& tree = tree_;
    tree = none_;  // Unlike a move, a copy leaves the vectors their capacity.
    pending_ = {{0, draw(in_bag), 0, -1}};
    while (!pending_.empty() && !interruption_.happened()) {
      const Pending node = pending_.back();
      pending_.pop_back();
      add_node(tree, node);
    }
    return tree;
  }

 private:
  using Cost = typename Criterion::Cost;

  struct Pending {
    Index begin, end, depth, right_child_of;
  };
  // Between two samples that are neighbours in a feature's order.
  struct Split {
    Cost cost = std::numeric_limits<Cost>::max();
    Index feature = -1, lower = 0, upper = 0;
  };

  Index draw(std::uint8_t* in_bag) {
    const Index n = data_.samples;
    counts_.assign(n, !rules_.bootstrap);
    for (Index i = 0; rules_.bootstrap && i < rules_.draws; ++i) {
      if (const double* sums = data_.cumulative)
        ++counts_[std::upper_bound(sums, sums + n - 1, random_.uniform() * sums[n - 1]) - sums];
      else
        ++counts_[random_.below(n)];
    }
    Index count = 0;
    for (Index sample = 0; sample < n; ++sample) {
      items_[count] = Item::of(sample, counts_[sample], 0);
      count += counts_[sample] > 0;
      if (in_bag) in_bag[sample] = counts_[sample] > 0;
    }
    return count;
  }

  Tally tally(Item* items, Index count) {
    present_.clear(), weights_.clear();
    Index total = 0;
    for (Item* item = items; item < items + count; ++item) {
      const Index label = data_.labels[item->sample()];
      Index& k = place_of_class_[label];
      if (k < 0) k = present_.size(), present_.push_back(label), weights_.push_back(0);
      weights_[k] += item->weight(), total += item->weight();
      *item = Item::of(item->sample(), item->weight(), k);
    }
    for (Index label : present_) place_of_class_[label] = -1;
    return {weights_.data(), static_cast<Index>(weights_.size()), total};
  }

  void add_node(Tree& tree, const Pending& at) {
    Item* items = items_.data() + at.begin;
    const Index count = at.end - at.begin, number = tree.left.size();
    const Tally node = tally(items, count);
    const double impurity = criterion_.weighted_impurity(criterion_.unsplit(node));
    Split split;
    if (node.classes > 1 && at.depth < rules_.max_depth && count >= rules_.min_samples_split)
      split = best_split(items, count, node);
    const double gain = (impurity - criterion_.weighted_impurity(split.cost)) / rules_.draws;
    const bool leaf = split.feature < 0 || gain + 1e-12 < rules_.min_impurity_decrease;

    if (at.right_child_of >= 0) tree.right[at.right_child_of] = number;
    tree.left.push_back(leaf ? -1 : number + 1), tree.right.push_back(-1);
    tree.feature.push_back(leaf ? -1 : split.feature);
    tree.threshold.push_back(leaf ? 0 : threshold(split));
    tree.samples.push_back(count), tree.weight.push_back(node.total);
    tree.impurity.push_back(impurity / node.total), tree.votes.push_back(leaf ? node.classes : 0);
    if (leaf) {
      for (Index k = 0; k < node.classes; ++k) {
        tree.vote_class.push_back(present_[k]);
        tree.vote_share.push_back(double(weights_[k]) / node.total);
      }
      return;
    }
    const Index middle = at.begin + partition(items, count, split);
    pending_.push_back({middle, at.end, at.depth + 1, number});
    pending_.push_back({at.begin, middle, at.depth + 1, -1});
  }

  // As in scikit-learn, the search goes on past `max_features` until some split is valid.
  Split best_split(const Item* items, Index count, const Tally& node) {
    criterion_.enter(node);
    Split best;
    swapped_.clear();
    const auto draw_feature = [&](Index place) {
      if (place == data_.features) return features_[0];
      swapped_.push_back(place + random_.below(data_.features - place));
      std::swap(features_[place], features_[swapped_.back()]);
      return features_[place];
    };
    Index next = draw_feature(0);
    for (Index tried = 0; tried < data_.features && best.cost > 0; ++tried) {
      if (tried >= rules_.max_features && best.feature >= 0) break;
      const Index feature = std::exchange(next, draw_feature(tried + 1));
      if (data_.distinct[feature] > 1) search(feature, next, items, count, node, best);
      if ((unpolled_ += count) > kCostly / 16) unpolled_ = 0, interruption_.poll();
      if (interruption_.happened()) break;
    }
    // Back in order, so that a tree owes nothing to the one that this thread grew before it.
    for (Index i = swapped_.size(); i-- > 0;) std::swap(features_[i], features_[swapped_[i]]);
    return best;
  }

  // Meanwhile fetches the ranks of the `next` feature, which on large data are in no cache.
  void search(Index feature, Index next, const Item* items, Index count, const Tally& node,
              Split& best) {
    const Rank* ranks = data_.ranks + feature * data_.samples;
    const Rank* upcoming = data_.ranks + next * data_.samples;
    Item* sorted = sorted_.data();
    sorter_.sort(items, count, [ranks](Item item) { return ranks[item.sample()]; }, sorted);
    auto move_left = criterion_.sweep();
    Cost least = best.cost;
    Index left = 0, found = -1;
    const bool restricted =
        data_.distinct[feature] < data_.samples || rules_.min_samples_leaf > 1 || least_weight_ > 1;
    for (Index i = 0; i < count - 1; ++i) {
      const Item item = sorted[i];
      __builtin_prefetch(upcoming + item.sample(), 0, 2);
      const Cost cost = move_left(item.k(), item.weight(), left += item.weight());
      if (__builtin_expect(cost < least, 0) &&
          (!restricted || may_split(feature, i, count, std::min(left, node.total - left))))
        least = cost, found = i;
    }
    if (found >= 0) best = {least, feature, sorted[found].sample(), sorted[found + 1].sample()};
  }

  bool may_split(Index feature, Index after, Index count, Index lighter_side) const {
    return std::min(after + 1, count - after - 1) >= rules_.min_samples_leaf &&
           lighter_side >= least_weight_ &&
           value(feature, sorted_[after].sample()) < value(feature, sorted_[after + 1].sample());
  }

  double value(Index feature, Index sample) const {
    return data_.values[feature * data_.samples + sample];
  }

  double threshold(const Split& split) const {
    const double lower = value(split.feature, split.lower);
    const double upper = value(split.feature, split.upper), middle = lower / 2 + upper / 2;
    return lower <= middle && middle < upper ? middle : lower;
  }

  // Stable, so that every node reads ranks in ascending order of address.
  Index partition(Item* items, Index count, const Split& split) {
    const Rank* ranks = data_.ranks + split.feature * data_.samples;
    const Rank last = ranks[split.lower];
    Index left = 0;
    for (Index i = 0; i < count; ++i) {
      const Item item = items[left] = sorted_[i - left] = items[i];
      left += ranks[item.sample()] <= last;
    }
    std::copy_n(sorted_.data(), count - left, items + left);
    return left;
  }

  const TrainingSet<Rank> data_;
  const GrowthRules rules_;
  const double least_weight_;
  Interruption& interruption_;
  Criterion criterion_;
  RankSorter sorter_;
  Random random_{};
  Index unpolled_ = 0;
  Tree tree_;
  const Tree none_;
  std::vector<Item> items_, sorted_;
  std::vector<Pending> pending_;
  std::vector<std::int32_t> features_, counts_;
  std::vector<Index> place_of_class_, present_, weights_, swapped_;
};

template <class Criterion, class Rank>
void grow_all(const TrainingSet<Rank>& data, const GrowthRules& rules, const Index* seeds,
              std::uint8_t* in_bag, Interruption& interruption, std::vector<Tree>& trees) {
  std::atomic<std::size_t> next{0};
  parallel_for(std::min<Index>(Team::size(), trees.size()), kCostly, [&](Index) {
    Grower<Rank, Criterion> grower(data, rules, interruption);
    for (std::size_t i; !interruption.happened() && (i = next++) < trees.size();) {
      trees[i] = grower.grow(seeds[i], in_bag ? in_bag + i * data.samples : nullptr);
      interruption.poll();
    }
  });
}

}  // namespace

template <class Rank>
std::vector<Tree> grow_trees(const TrainingSet<Rank>& data, const GrowthRules& rules, Index count,
                             const Index* seeds, std::uint8_t* in_bag,
                             const std::function<bool()>& interrupted) {
  std::vector<Tree> trees(count);
  Interruption interruption(interrupted);
  (rules.gini ? grow_all<Gini, Rank> : grow_all<Entropy, Rank>)(data, rules, seeds, in_bag,
                                                                interruption, trees);
  return trees;
}

template std::vector<Tree> grow_trees(const TrainingSet<std::uint16_t>&, const GrowthRules&, Index,
                                      const Index*, std::uint8_t*, const std::function<bool()>&);
template std::vector<Tree> grow_trees(const TrainingSet<std::uint32_t>&, const GrowthRules&, Index,
                                      const Index*, std::uint8_t*, const std::function<bool()>&);

}  // namespace tsfast
