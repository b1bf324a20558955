#include "forest/predict.h"

#include <limits>
#include <optional>
#include <stdexcept>

#include "core/parallel.h"

namespace tsfast {
namespace {

constexpr Index kWalks = 512;             // That are set up together.
constexpr int kAbreast = 32;              // Enough independent walks to hide the caches' latency.
constexpr Index kFeatureBytes = 3 << 18;  // Of the rows that go through the trees together.
constexpr Index kMostIndex = std::numeric_limits<std::int32_t>::max();

void check(bool condition) {
  if (!condition) throw std::invalid_argument("the forest's arrays are inconsistent");
}

double nan_with(std::uint32_t payload) {
  const std::uint64_t bits = 0x7ff8000000000000 | payload;
  double value;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

std::uint32_t payload_of(const double& value) {
  std::uint64_t bits;
  std::memcpy(&bits, &value, sizeof bits);
  return bits;
}

}  // namespace

Forest::Forest(const FlatTrees& flat)
    : trees_(flat.trees), features_(flat.features), classes_(flat.classes) {
  check(0 < trees_ && trees_ <= flat.nodes && 0 < classes_ && classes_ <= kMostIndex - flat.nodes);
  check(0 < features_ && features_ <= kMostIndex / kSeries);
  check(flat.roots[0] == 0 && flat.roots[trees_] == flat.nodes);
  nodes_ = allocate<Node>(flat.nodes);
  numbers_.resize(flat.nodes);
  std::vector<std::int32_t> places;
  Index free = trees_, vote = 0;
  for (Index tree = 0; tree < trees_; ++tree) {
    const Index root = flat.roots[tree], end = flat.roots[tree + 1];
    check(root < end && end <= flat.nodes);
    places.assign(end - root, -1);
    places[0] = tree;
    starts_.push_back(free);
    for (Index at = root; at < end; ++at) {
      const Index number = at - root, place = places[number], votes = flat.votes[at];
      check(place >= 0 && 0 <= votes && votes <= flat.all_votes - vote);
      numbers_[place] = number;
      if (flat.left[at] >= 0) {
        check(0 <= flat.feature[at] && flat.feature[at] < features_ && free + 2 <= flat.nodes);
        nodes_[place] = {flat.threshold[at], flat.feature[at] * kSeries, std::int32_t(free)};
        for (const Index child : {flat.left[at], flat.right[at]}) {
          check(number < child && child < end - root && places[child] < 0);
          places[child] = free++;
        }
      } else {
        for (Index i = vote; i < vote + votes; ++i)
          check(0 <= flat.vote_class[i] && flat.vote_class[i] < classes_);
        Index ballot = classes_ + ballots_.size() - 1;
        if (votes == 1 && flat.vote_share[vote] == 1) {
          ballot = flat.vote_class[vote];
        } else {
          for (Index i = vote; i < vote + votes; ++i)
            votes_.push_back({flat.vote_class[i], flat.vote_share[i]});
          ballots_.push_back(votes_.size());
        }
        nodes_[place] = {nan_with(ballot), 0, std::int32_t(place)};
      }
      vote += votes;
    }
  }
  starts_.push_back(free);
}

// Calls arrive(row, tree, leaf's place), for each row in the order of the trees.
template <class Arrive>
void Forest::walk(const ForestInput& input, Arrive arrive) const {
  const Index blocks = ceil_div(input.rows, kSeries);
  const Index most = std::min({kFeatureBytes / Index(features_ * sizeof(Doubles)), kWalks / kSeries,
                               ceil_div(blocks, Team::size())});
  const Index chunk = std::max<Index>(most, 1) * kSeries;
  parallel_ranges(ceil_div(input.rows, chunk), 20 * trees_ * chunk, [&](Index begin, Index end) {
    const Scratch<Doubles> columns(features_ * chunk / kSeries);
    const double* values = reinterpret_cast<const double*>(columns.get());
    std::optional<WindowScanner> scanner;
    if (input.plan) scanner.emplace(*input.plan);
    const double* origins[kWalks];
    std::uint32_t places[kWalks];

    for (Index first = begin * chunk; first < std::min(input.rows, end * chunk); first += chunk) {
      const Index rows = std::min(chunk, input.rows - first);
      for (Index row = 0; row < rows; row += kSeries) {
        const int lanes = std::min<Index>(kSeries, rows - row);
        Doubles* block = &columns[row / kSeries * features_];
        for (Index channel = 0; scanner && channel < input.channels; ++channel) {
          const Index length = input.plan->length, stride = input.channels * length;
          scanner->read(input.values + (first + row) * stride + channel * length, stride, lanes);
          scanner->features(block + channel * input.plan->features());
        }
        for (Index feature = 0; !scanner && feature < features_; ++feature)
          std::memcpy(block + feature, input.values + feature * input.rows + first + row,
                      lanes * sizeof(double));
      }
      std::fill_n(origins, kWalks, values);
      const Index together = std::min(trees_, kWalks / rows);
      for (Index slot = 0; slot < together * rows; slot += rows)
        for (Index row = 0; row < rows; ++row)
          origins[slot + row] = values + row / kSeries * features_ * kSeries + row % kSeries;

      const Node* nodes = nodes_.get();
      for (Index from = 0; from < trees_; from += together) {
        const Index to = std::min(from + together, trees_);
        const Index walks = (to - from) * rows;
        for (Index tree = from; tree < to; ++tree)
          std::fill_n(places + (tree - from) * rows, rows, tree);
        std::fill(places + walks, places + ceil_div(walks, kAbreast) * kAbreast, from);
        // The next trees are fetched in order meanwhile, as far as their walks are likely to need.
        Index ahead = starts_[to];
        const Index last = starts_[std::min(to + together, trees_)];
        const bool fetch = last - ahead < 64 * walks;
        for (Index group = 0; group < walks; group += kAbreast) {
          for (std::uint32_t moved = 1; std::exchange(moved, 0);) {
            for (const Index stop = std::min(last, ahead + kAbreast); fetch && ahead < stop;
                 ahead += 4)
              __builtin_prefetch(nodes + ahead, 0, 2);
            TSFAST_UNROLL
            for (int i = 0; i < kAbreast; ++i) {
              const std::uint32_t place = places[group + i];
              const Node& node = nodes[place];
              places[group + i] = node.left + (origins[group + i][node.offset] > node.threshold);
              moved |= place ^ node.left;
            }
          }
        }
        for (Index tree = from, slot = 0; tree < to; ++tree)
          for (Index row = first; row < first + rows; ++row) arrive(row, tree, places[slot++]);
      }
    }
  });
}

void Forest::vote(const ForestInput& input, const std::uint8_t* skip, double* out) const {
  std::fill_n(out, input.rows * classes_, 0);
  walk(input, [=, nodes = nodes_.get(), classes = classes_](Index row, Index tree, Index leaf) {
    if (skip && skip[tree * input.rows + row]) return;
    const Index ballot = payload_of(nodes[leaf].threshold);
    double* sums = out + row * classes;
    if (ballot < classes) {
      sums[ballot] += 1;
    } else {
      for (Index i = ballots_[ballot - classes]; i < ballots_[ballot - classes + 1]; ++i)
        sums[votes_[i].label] += votes_[i].share;
    }
  });
}

void Forest::apply(const ForestInput& input, Index* out) const {
  walk(input,
       [&](Index row, Index tree, Index leaf) { out[row * trees_ + tree] = numbers_[leaf]; });
}

}  // namespace tsfast
