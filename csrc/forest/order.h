// Putting a node's samples in the order of one feature, from ranks that were computed once.
#pragma once

#include <vector>

#include "core/simd.h"

namespace tsfast {

class RankSorter {
 public:
  // Ranks are distinct, and under `samples`.
  explicit RankSorter(Index samples)
      : words_(ceil_div(samples, 64)), ranks_(samples + kLanes), bits_(words_), before_(words_) {}

  // Writes each of `items` to its place in `sorted`, by rank_of(item).
  template <class Item, class RankOf>
  TSFAST_INLINE void sort(const Item* items, Index count, RankOf rank_of, Item* sorted) {
    const Index counting = count * vectors_for(count), bitmap = 2 * (words_ + 2 * count);
    if (counting <= bitmap && count <= 32 * kLanes)
      return by_counting(items, count, rank_of, sorted);
    if (words_ < 40 * count) return by_bitmap(items, count, rank_of, sorted);
    std::copy_n(items, count, sorted);
    std::sort(sorted, sorted + count, [&](Item a, Item b) { return rank_of(a) < rank_of(b); });
  }

 private:
  // A place is the number of lower ranks. Neither way of counting them has a branch to mispredict.
  template <class Item, class RankOf>
  TSFAST_INLINE void by_counting(const Item* items, Index count, RankOf rank_of, Item* sorted) {
    std::int32_t* ranks = ranks_.data();
    for (Index i = 0; i < count; ++i) ranks[i] = rank_of(items[i]);
    for (Index begin = 0; begin < count; begin += kLanes) {
      IntVec own, places{};
      std::memcpy(&own, ranks + begin, sizeof own);
      for (Index i = 0; i < count; ++i) places = own > ranks[i] ? places + 1 : places;
      const Index lanes = std::min<Index>(kLanes, count - begin);
      for (Index lane = 0; lane < lanes; ++lane) sorted[places[lane]] = items[begin + lane];
    }
  }

  template <class Item, class RankOf>
  TSFAST_INLINE void by_bitmap(const Item* items, Index count, RankOf rank_of, Item* sorted) {
    std::int32_t *ranks = ranks_.data(), *before = before_.data();
    std::uint64_t* bits = bits_.data();
    const Index words = words_;
    std::fill_n(bits, words, 0);
    for (Index i = 0; i < count; ++i) {
      const std::uint32_t rank = ranks[i] = rank_of(items[i]);
      bits[rank / 64] |= std::uint64_t{1} << rank % 64;
    }
    for (Index word = 0, seen = 0; word < words; ++word) {
      before[word] = seen;
      seen += __builtin_popcountll(bits[word]);
    }
    for (Index i = 0; i < count; ++i) {
      const std::uint32_t rank = ranks[i];
      sorted[before[rank / 64] + __builtin_popcountll(bits[rank / 64] << ~rank % 64) - 1] =
          items[i];
    }
  }

  const Index words_;
  std::vector<std::int32_t> ranks_;
  std::vector<std::uint64_t> bits_;
  std::vector<std::int32_t> before_;
};

}  // namespace tsfast
