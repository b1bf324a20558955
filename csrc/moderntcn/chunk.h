// The working copy of part of a batch: one row of tokens per channel, in whole vectors.
#pragma once

#include "core/transpose.h"
#include "layers/depthwise.h"
#include "moderntcn/feed_forward.h"

namespace tsfast {

// Consecutive whole samples, or some tokens of one.
struct Span {
  Index first_sample, samples, first_token, tokens;
};

// One of `parts` near-equal parts of a sample, cut at whole vectors.
inline Span part_of_sample(Index sample, Index tokens, Index part, Index parts) {
  const Index first = vectors_for(tokens) * part / parts * kLanes;
  const Index end = std::min(vectors_for(tokens) * (part + 1) / parts * kLanes, tokens);
  return {sample, 1, first, end - first};
}

class Chunk {
 public:
  Chunk(const Signals& shape, Span span)
      : shape_(shape),
        span_(span),
        vectors_(vectors_for(span.samples * span.tokens)),
        pitch_(vectors_ | 1),  // Odd strides spread rows over the cache's sets.
        plane_((shape.width * pitch_) | 1),
        memory_(shape.groups * plane_) {}

  Tokens tokens() const {
    return {span_.first_sample * shape_.length + span_.first_token, vectors_,
            shape_.batch * shape_.length};
  }
  Rows<Vec> of_variable(Index m) const { return {&memory_[m * plane_], pitch_}; }
  Rows<Vec> of_feature(Index d) const { return {&memory_[d * pitch_], plane_}; }

  // A piece is one sample's one vector of channels. This fills variable m by calling, for each,
  // convolve(its index, vector, x, halo, out), where x starts `halo` tokens before out does.
  template <class Convolve>
  void convolve(const float* x, Index m, Index reach, Convolve convolve) const {
    const Index halo = std::min(reach, span_.first_token), first = span_.first_token - halo;
    const Steps in(std::min(halo + span_.tokens + reach, shape_.length - first)), out(span_.tokens);
    clear_padding(m);
    for_each_piece(m, [&](Index index, Index sample, Index vector, float* rows) {
      in.read(shape_, x + first, sample, vector);
      shape_.prefetch(x, sample, vector + vectors_for(shape_.width));
      convolve(index, vector, in, halo, out);
      write_across(out.get(), span_.tokens, rows, pitch_ * kLanes, shape_.lanes(vector));
    });
  }

  // Calls take(index, sample, vector, values) for each piece of variable m.
  template <class Take>
  void hand_over(Index m, Take take) const {
    const Steps values(span_.tokens);
    for_each_piece(m, [&](Index index, Index sample, Index vector, float* rows) {
      read_across(rows, pitch_ * kLanes, shape_.lanes(vector), span_.tokens, values.get());
      take(index, sample, vector, values);
    });
  }

  void read(const float* tensor, Index m) const {
    clear_padding(m);
    for_each_vector_of(
        m, [=](float* own, Index at, int lanes) { store(own, load(tensor + at, lanes), lanes); });
  }

  void write(float* tensor, Index m) const {
    for_each_vector_of(
        m, [=](float* own, Index at, int lanes) { store(tensor + at, load(own, lanes), lanes); });
  }

  void add(const float* tensor, Index m) const {
    for_each_vector_of(m, [=](float* own, Index at, int lanes) {
      store(own, load(own, lanes) + load(tensor + at, lanes), lanes);
    });
  }

  void write_sum(const float* residual, float* tensor, Index m) const {
    for_each_vector_of(m, [=](float* own, Index at, int lanes) {
      store(tensor + at, load(own, lanes) + load(residual + at, lanes), lanes);
    });
  }

 private:
  template <class Visit>
  void for_each_piece(Index m, Visit visit) const {
    const Index vectors = vectors_for(shape_.width);
    for (Index i = 0; i < span_.samples; ++i) {
      for (Index v = 0; v < vectors; ++v) {
        float* rows = floats_of(of_variable(m)[v * kLanes]) + i * span_.tokens;
        visit(i * vectors + v, span_.first_sample + i, m * vectors + v, rows);
      }
    }
  }

  void clear_padding(Index m) const {
    for (Index d = 0; d < shape_.width; ++d) of_variable(m)[d][vectors_ - 1] = Vec{};
  }

  // Calls visit(floats here, their offset in a tensor, lanes), in the tensor's order.
  template <class Visit>
  void for_each_vector_of(Index m, Visit visit) const {
    const Index length = shape_.length, tokens = span_.tokens, width = shape_.width,
                pitch = pitch_ * kLanes;
    for (Index i = 0; i < span_.samples; ++i) {
      float* own = floats_of(of_variable(m).data) + i * tokens;
      Index at =
          ((span_.first_sample + i) * shape_.groups + m) * width * length + span_.first_token;
      for (Index d = 0; d < width; ++d, own += pitch, at += length)
        for_each_vector(tokens, [&](Index n, int lanes) { visit(own + n, at + n, lanes); });
    }
  }

  const Signals shape_;
  const Span span_;
  const Index vectors_, pitch_, plane_;
  const Scratch<Vec> memory_;
};

}  // namespace tsfast
