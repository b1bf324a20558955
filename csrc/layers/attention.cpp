#include "layers/attention.h"

#include "core/elementary.h"
#include "core/gemm.h"
#include "core/memory.h"
#include "core/parallel.h"

namespace tsfast {
namespace {

constexpr Index kKeysAtOnce = 128;

// One head's part of a tensor [batch, tokens, heads, width].
struct HeadRows {
  float* data;
  Index stride, width;

  Index vectors() const { return vectors_for(width); }

  // As [token, vectors].
  void read_rows(Index first, Index count, Vec* to) const {
    for (Index t = 0; t < count; ++t) pack(data + (first + t) * stride, width, to + t * vectors());
  }
  void write_rows(const Vec* from, Index count, float factor) const {
    for (Index t = 0; t < count; ++t, from += vectors())
      for_each_vector(width, [&](Index at, int lanes) {
        store(data + t * stride + at, from[at / kLanes] * factor, lanes);
      });
  }

  // As [width, vectors of tokens].
  void read_columns(Index first, Index count, float factor, Vec* to) const {
    for_each_block(first, count,
                   [&](float* at, int tokens, int columns, Index place, Index n)
                       __attribute__((always_inline)) {
                         Vec block[kLanes];
                         load_columns(at, stride, tokens, columns, block);
                         TSFAST_UNROLL
                         for (int i = 0; i < kLanes; ++i)
                           if (i < columns) to[place + i * n] = block[i] * factor;
                       });
  }
  void write_columns(const Vec* from, Index first, Index count, float factor) const {
    for_each_block(first, count,
                   [&](float* at, int tokens, int columns, Index place, Index n)
                       __attribute__((always_inline)) {
                         Vec block[kLanes];
                         TSFAST_UNROLL
                         for (int i = 0; i < kLanes; ++i)
                           block[i] = i < columns ? from[place + i * n] * factor : Vec{};
                         store_columns(at, stride, tokens, columns, block);
                       });
  }

  template <class Visit>
  TSFAST_INLINE void for_each_block(Index first, Index count, Visit visit) const {
    for (Index v = 0, n = vectors_for(count); v < n; ++v)
      for (Index d = 0; d < vectors(); ++d)
        visit(data + (first + v * kLanes) * stride + d * kLanes, lanes_in(count, v),
              lanes_in(width, d), d * kLanes * n + v, n);
  }
};

// One thread's work on a head at a time. Matrices over queries are [row, vectors of a strip].
class Head {
 public:
  explicit Head(const Attention& a)
      : a_(a),
        keys_(a.keys * vectors_for(a.key_width)),
        values_(a.keys * vectors_for(a.value_width)),
        columns_(std::max(a.key_width, a.value_width) * kStrip),
        chances_(a.keys * kStrip) {}

  HeadRows part_of(const float* tensor, Index tokens, Index width) const {
    return {const_cast<float*>(tensor) +
                (number_ / a_.heads * tokens * a_.heads + number_ % a_.heads) * width,
            a_.heads * width, width};
  }

  // Calls body(first query, queries, vectors) with each strip's probabilities in `chances`.
  template <class Body>
  void for_each_strip(Index number, Body body) {
    number_ = number;
    part_of(a_.key, a_.keys, a_.key_width).read_rows(0, a_.keys, keys_.get());
    part_of(a_.value, a_.keys, a_.value_width).read_rows(0, a_.keys, values_.get());
    split_evenly(vectors_for(a_.queries), kStrip, [&](Index v, Index n) {
      const Index first = v * kLanes, count = std::min(n * kLanes, a_.queries - first);
      part_of(a_.query, a_.queries, a_.key_width)
          .read_columns(first, count, a_.scale * kLog2e, columns());
      multiply(a_.keys, n, a_.key_width, keys(), {columns(), n, 1}, {chances(), n, 1});
      if (a_.bias)
        for_each_score(first, count, [&](Index at, Index outside, int lanes) {
          chances()[at] += load(a_.bias + outside, lanes) * kLog2e;
        });
      for (Index i = 0; i < n; ++i) softmax(chances() + i, n);
      body(first, count, n);
    });
  }

  // Calls visit(place in a matrix, place in [batch, heads, keys, queries], lanes).
  template <class Visit>
  TSFAST_INLINE void for_each_score(Index first, Index count, Visit visit) const {
    for (Index k = 0, n = vectors_for(count); k < a_.keys; ++k)
      for (Index v = 0; v < n; ++v)
        visit(k * n + v, (number_ * a_.keys + k) * a_.queries + first + v * kLanes,
              lanes_in(count, v));
  }

  // Calls visit(place in a matrix, its dropout factors).
  template <class Visit>
  TSFAST_INLINE void for_each_factor(Index first, Index n, Visit visit) const {
    const Dropout dropout = a_.dropout;
    for (Index k = 0, keys = a_.keys, index = number_ * keys * a_.queries + first; k < keys;
         ++k, index += a_.queries)
      for (Index v = 0; v < n; ++v)
        visit(k * n + v, dropout.active() ? dropout.factors(index + v * kLanes) : splat(1));
  }

  // Gives `to` the sum over keys of `rows` times `weights`.
  void write_sum(Strided<const float> rows, const Vec* weights, const HeadRows& to, Index first,
                 Index count, float factor) const {
    const Index n = vectors_for(count);
    split_evenly(a_.keys, kKeysAtOnce, [&](Index k, Index terms) {
      multiply(to.width, n, terms, rows.from(k).transposed(), {weights + k * n, n, 1},
               {columns(), n, 1}, k > 0);
    });
    to.write_columns(columns(), first, count, factor);
  }

  Strided<const float> keys() const {
    return {floats_of(keys_.get()), vectors_for(a_.key_width) * kLanes, 1};
  }
  Strided<const float> values() const {
    return {floats_of(values_.get()), vectors_for(a_.value_width) * kLanes, 1};
  }
  Vec* columns() const { return columns_.get(); }
  Vec* chances() const { return chances_.get(); }

 private:
  void softmax(Vec* scores, Index stride) const {
    const Vec* end = scores + a_.keys * stride;
    Vec largest = scores[0], total{};
    for (Vec* at = scores; at < end; at += stride) largest = at_least(largest, *at);
    for (Vec* at = scores; at < end; at += stride) total += * at = exp2(*at - largest);
    total = 1 / total;
    for (Vec* at = scores; at < end; at += stride) *at *= total;
  }

  const Attention& a_;
  const Scratch<Vec> keys_, values_, columns_, chances_;
  Index number_ = 0;
};

Index cycles_per_head(const Attention& a) {
  return (a.keys + 8) * vectors_for(a.queries) * (a.key_width + a.value_width + 24) / 2 + 300;
}

}  // namespace

void attend(const Attention& a, float* out) {
  parallel_ranges(a.batch * a.heads, cycles_per_head(a), [&](Index begin, Index end) {
    Head head(a);
    Vec* chances = head.chances();
    for (Index number = begin; number < end; ++number) {
      head.for_each_strip(number, [&](Index first, Index count, Index n) {
        if (a.dropout.active())
          head.for_each_factor(first, n, [=](Index at, Vec keep) { chances[at] *= keep; });
        head.write_sum(head.values(), chances, head.part_of(out, a.queries, a.value_width), first,
                       count, 1);
      });
    }
  });
}

void attend_backward(const Attention& a, const float* gradient, float* query_gradient,
                     float* key_gradient, float* value_gradient, float* bias_gradient) {
  const Index key_vectors = vectors_for(a.key_width), value_vectors = vectors_for(a.value_width);
  parallel_ranges(a.batch * a.heads, 3 * cycles_per_head(a), [&](Index begin, Index end) {
    Head head(a);
    const Scratch<Vec> memory(2 * a.keys * kStrip),
        rows(kStrip * kLanes * std::max(key_vectors, value_vectors));
    const Scratch<Vec> of_keys(a.keys * key_vectors), of_values(a.keys * value_vectors);
    Vec *chances = head.chances(), *of_scores = memory.get(), *kept = of_scores + a.keys * kStrip;
    for (Index number = begin; number < end; ++number) {
      head.for_each_strip(number, [&](Index first, Index count, Index n) {
        const auto add_over_queries = [&](Vec* weights, const HeadRows& tokens, Vec* sums) {
          const Index vectors = tokens.vectors();
          tokens.read_rows(first, count, rows.get());
          multiply(a.keys, vectors, count, {floats_of(weights), n * kLanes, 1},
                   {rows.get(), vectors, 1}, {sums, vectors, 1}, first > 0);
        };
        const HeadRows of_out = head.part_of(gradient, a.queries, a.value_width);
        of_out.read_columns(first, count, 1, head.columns());
        multiply(a.keys, n, a.value_width, head.values(), {head.columns(), n, 1},
                 {of_scores, n, 1});
        head.for_each_factor(first, n, [=](Index at, Vec keep) {
          kept[at] = chances[at] * keep, of_scores[at] *= kept[at];
        });
        for (Index v = 0, size = a.keys * n; v < n; ++v) {
          Vec total{};
          for (Index at = v; at < size; at += n) total += of_scores[at];
          for (Index at = v; at < size; at += n) of_scores[at] -= chances[at] * total;
        }
        if (bias_gradient)
          head.for_each_score(first, count, [=](Index at, Index outside, int lanes) {
            store(bias_gradient + outside, of_scores[at], lanes);
          });
        add_over_queries(kept, of_out, of_values.get());
        add_over_queries(of_scores, head.part_of(a.query, a.queries, a.key_width), of_keys.get());
        head.write_sum(head.keys(), of_scores, head.part_of(query_gradient, a.queries, a.key_width),
                       first, count, a.scale);
      });
      head.part_of(key_gradient, a.keys, a.key_width).write_rows(of_keys.get(), a.keys, a.scale);
      head.part_of(value_gradient, a.keys, a.value_width).write_rows(of_values.get(), a.keys, 1);
    }
  });
}

}  // namespace tsfast
