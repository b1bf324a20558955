// Depthwise convolution with "same" padding.
//
// Rows are transposed so that channels lie along the lanes. Every load is then aligned, any length
// fills the vectors, and taps that only meet padding can be skipped.
#pragma once

#include "core/memory.h"
#include "core/parallel.h"

namespace tsfast {

// A tensor [batch, groups, width, length], seen as vectors of channels that stay within a group.
struct Signals {
  Index batch, groups, width, length;

  Index channels() const { return groups * width; }
  Index vectors() const { return groups * vectors_for(width); }
  Index first_channel(Index vector) const {
    return vector / vectors_for(width) * width + vector % vectors_for(width) * kLanes;
  }
  int lanes(Index vector) const { return lanes_in(width, vector % vectors_for(width)); }
  Index offset(Index sample, Index vector) const {
    return (sample * channels() + first_channel(vector)) * length;
  }

  void prefetch(const float* tensor, Index sample, Index vector) const {
    constexpr Index kMost = 4096;  // Floats; the processor follows longer rows by itself.
    if (sample < batch && vector < vectors() && lanes(vector) * length <= kMost)
      tsfast::prefetch(tensor + offset(sample, vector), lanes(vector) * length);
  }

  // Sweeps over the batch are cut alike whatever the threads, so sums keep their bits. Threads take
  // the parts in order, which leaves samples with the thread that other layers give them to.
  Index parts() const { return std::clamp<Index>(batch, 1, 2 * ceil_div(8, vectors())); }
  // Calls body(vector, part, first sample, end sample).
  template <class Body>
  void sweep(Index cycles_per_step, Body body) const {
    const Index count = parts();
    parallel_for(vectors() * count, ceil_div(batch, count) * length * cycles_per_step + 1,
                 [&](Index task) {
                   const Index part = task / vectors();
                   body(task % vectors(), part, batch * part / count, batch * (part + 1) / count);
                 });
  }
};

// One vector per time step, with the zeros on either side that a convolution's tiles reach.
class Steps {
 public:
  explicit Steps(Index length);
  Vec* get() const { return memory_.get() + kMargin; }
  Vec& operator[](Index step) const { return get()[step]; }
  Index length() const { return length_; }

  void read(const Signals& shape, const float* tensor, Index sample, Index vector) const;
  void write(const Signals& shape, float* tensor, Index sample, Index vector) const;

  static constexpr int kMargin = kRegisters >= 32 ? 12 : 8;

 private:
  Index length_;
  Scratch<Vec> memory_;
};

// The taps that precede the output's own step, as in torch's "same" padding.
constexpr Index taps_before(Index size) { return (size - 1) / 2; }

// out[i] = start + sum_k taps[k] x[i + k - before] for i < count; without `start`, adds to out.
// With a gradient as the taps, this is also the gradient of a kernel.
void slide(const Vec* taps, Index size, Index before, const Steps& x, const Vec* start, Vec* out,
           Index count);

// One vector of channels of a kernel [channels, size], and the sum of its gradient.
class Filter {
 public:
  Filter(const Signals& shape, const float* weight, Index size, Index vector);
  void apply(const Steps& x, Vec bias, const Steps& out) const;
  // Adds to x_gradient, and to the kernel's gradient.
  void add_input_gradient(const Steps& gradient, const Steps& x_gradient) const;
  void add_kernel_gradient(const Steps& gradient, const Steps& x) const;
  const Vec* taps() const { return memory_.get(); }
  const Vec* kernel_gradient() const { return &memory_[2 * size_]; }

 private:
  Index size_;
  Scratch<Vec> memory_;  // The taps, the taps reversed, their gradient.
};

// Per-channel sums [channels, size] to which each part of a sweep contributes.
class PartialSums {
 public:
  PartialSums(const Signals& shape, Index size, Index parts);
  // Starts uninitialised.
  Vec* of(Index vector, Index part) const {
    return &memory_[(part * shape_.vectors() + vector) * size_];
  }
  void total(float* out) const;

 private:
  Signals shape_;
  Index size_, parts_;
  Scratch<Vec> memory_;
};

// `bias` may be null, and so may any gradient.
void depthwise(const Signals& shape, const float* x, const float* weight, Index size,
               const float* bias, float* out);
void depthwise_backward(const Signals& shape, const float* x, const float* weight, Index size,
                        const float* gradient, float* x_gradient, float* weight_gradient,
                        float* bias_gradient);

}  // namespace tsfast
