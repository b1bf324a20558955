#include "deepar/lstm.h"

#include "core/gemm.h"
#include "core/memory.h"
#include "core/parallel.h"
#include "core/transpose.h"

namespace tsfast {
namespace {

constexpr Index kMostParts = 16;  // Of the batch, each with its own sum of the gradients.

// One vector of samples: some rows at each step.
struct Sequence {
  Vec* data;
  Index width, stride;

  Vec* at(Index step) const { return data + step * stride; }
  Strided<Vec> matrix(Index step = 0) const { return {at(step), 1, stride}; }
  Rows<const float> rows(Index step = 0) const { return {floats_of(at(step)), kLanes}; }
};

// What one vector of samples needs of a network.
class Pass {
 public:
  Pass(const Lstm& l, const float* tape, Index vector)
      : l_(l),
        vector_(vector),
        layer_size_((l.steps + 1) * 6 * l.hidden),
        tape_(reinterpret_cast<Vec*>(const_cast<float*>(tape)) +
              vector * l.layers.size() * layer_size_),
        memory_(l.steps * std::max(l.inputs, l.hidden)) {}

  // These three also have a step -1, of zeros.
  Sequence gates(Index layer) const { return taped(layer, 0, 4); }
  Sequence cells(Index layer) const { return taped(layer, 4, 1); }
  Sequence outputs(Index layer) const { return taped(layer, 5, 1); }

  // Valid until the next call.
  Sequence input_of(Index layer) const {
    if (layer == 0) return read(l_.x, l_.inputs, memory_.get());
    const Sequence dropped{memory_.get(), l_.hidden, l_.hidden};
    drop(layer - 1, outputs(layer - 1), dropped);
    return dropped;
  }

  void drop(Index layer, const Sequence& from, const Sequence& to) const {
    const Dropout dropout = l_.dropouts[layer];
    for (Index t = 0; t < l_.steps; ++t) {
      for (Index j = 0; j < l_.hidden; ++j) {
        const Index index = (t * l_.hidden + j) * l_.batch + vector_ * kLanes;
        to.at(t)[j] = dropout.active() ? from.at(t)[j] * dropout.factors(index) : from.at(t)[j];
      }
    }
  }

  // From and to a tensor [batch, steps, width].
  Sequence read(const float* tensor, Index width, Vec* memory) const {
    const Index size = l_.steps * width;
    read_across(tensor + vector_ * kLanes * size, size, lanes_in(l_.batch, vector_), size, memory);
    return {memory, width, width};
  }
  void write(const Sequence& from, float* tensor) const {
    const Index size = l_.steps * from.width;
    for (Index t = 0; t < l_.steps; ++t)
      std::copy_n(from.at(t), from.width, &memory_[t * from.width]);
    write_across(memory_.get(), size, tensor + vector_ * kLanes * size, size,
                 lanes_in(l_.batch, vector_));
  }

 private:
  Sequence taped(Index layer, Index first, Index count) const {
    return {tape_ + layer * layer_size_ + (6 + first) * l_.hidden, count * l_.hidden,
            6 * l_.hidden};
  }

  const Lstm& l_;
  const Index vector_, layer_size_;
  Vec* const tape_;
  const Scratch<Vec> memory_;
};

Index cycles_per_vector(const Lstm& l) {
  return l.layers.size() * l.steps * l.hidden * (4 * l.hidden + 30);
}

// One step back through a layer's units. `of_cell` comes from the next step, and goes to the last.
void through_cells(const Pass& pass, Index layer, Index t, const Vec* of_output, Vec* of_cell,
                   Vec* of_gates) {
  const Sequence cells = pass.cells(layer);
  const Vec *gates = pass.gates(layer).at(t), *cell = cells.at(t), *before = cells.at(t - 1);
  for (Index j = 0, h = cells.width; j < h; ++j) {
    const Vec in = gates[j], forget = gates[h + j], candidate = gates[2 * h + j],
              out = gates[3 * h + j];
    const Vec squashed = tanh(cell[j]);
    const Vec total = of_cell[j] + of_output[j] * out * (1 - squashed * squashed);
    of_gates[j] = total * candidate * in * (1 - in);
    of_gates[h + j] = total * before[j] * forget * (1 - forget);
    of_gates[2 * h + j] = total * in * (1 - candidate * candidate);
    of_gates[3 * h + j] = of_output[j] * squashed * out * (1 - out);
    of_cell[j] = total * forget;
  }
}

// Adds to `sums`. Turns the gradient of the outputs, in `flow`, into that of the inputs if
// `onward`.
void through_layer(const Lstm& l, const Pass& pass, Index layer, Vec* flow, bool onward,
                   const LstmParameters& sums) {
  const Index h = l.hidden;
  const LstmParameters& p = l.layers[layer];
  const Scratch<Vec> memory((4 * l.steps + 5) * h);
  Vec *of_cell = memory.get(), *of_bias = of_cell + h;
  const Sequence of_gates{of_bias + 4 * h, 4 * h, 4 * h}, of_outputs{flow, h, h};
  std::fill_n(of_cell, 5 * h, Vec{});
  for (Index t = l.steps - 1; t >= 0; --t) {
    through_cells(pass, layer, t, of_outputs.at(t), of_cell, of_gates.at(t));
    for (Index j = 0; j < 4 * h; ++j) of_bias[j] += of_gates.at(t)[j];
    if (t > 0)
      multiply(h, 1, 4 * h, {p.of_hidden, 1, h}, of_gates.matrix(t), of_outputs.matrix(t - 1),
               true);
  }
  for (Index j = 0; j < 4 * h; ++j) sums.biases[0][j] += sum(of_bias[j]);
  const Sequence x = pass.input_of(layer), outputs = pass.outputs(layer);
  const auto add_products = [&](const Sequence& with, Index first_step, float* to) {
    const Depth steps(kLanes, l.steps, of_gates.stride * kLanes, with.stride * kLanes);
    add_dot_products(4 * h, with.width, steps, of_gates.rows(), with.rows(first_step),
                     {to, with.width});
  };
  add_products(x, 0, sums.of_input), add_products(outputs, -1, sums.of_hidden);
  if (!onward) return;
  split_evenly(l.steps, kStrip, [&](Index t, Index steps) {
    multiply(x.width, steps, 4 * h, {p.of_input, 1, x.width}, of_gates.matrix(t),
             {flow + t * x.width, 1, x.width});
  });
}

}  // namespace

void lstm(const Lstm& l, float* out, float* tape) {
  const Index h = l.hidden, layers = l.layers.size();
  parallel_for(vectors_for(l.batch), cycles_per_vector(l), [&](Index vector) {
    const Pass pass(l, tape, vector);
    const Scratch<float> bias(4 * h);
    for (Index layer = 0; layer < layers; ++layer) {
      const LstmParameters& p = l.layers[layer];
      const Sequence x = pass.input_of(layer), gates = pass.gates(layer);
      const Sequence cells = pass.cells(layer), outputs = pass.outputs(layer);
      std::fill_n(gates.at(-1), gates.stride, Vec{});
      for (Index j = 0; j < 4 * h; ++j) bias[j] = p.biases[0][j] + p.biases[1][j];
      split_evenly(l.steps, kStrip, [&](Index first, Index steps) {
        multiply(4 * h, steps, x.width, {p.of_input, x.width, 1}, x.matrix(first),
                 gates.matrix(first), false, bias.get());
        for (Index t = first; t < first + steps; ++t) {
          multiply(4 * h, 1, h, {p.of_hidden, h, 1}, outputs.matrix(t - 1), gates.matrix(t), true);
          Vec *own = gates.at(t), *cell = cells.at(t), *before = cells.at(t - 1),
              *output = outputs.at(t);
          for (Index j = 0; j < h; ++j) output[j] = advance_cell(own + j, h, cell[j] = before[j]);
        }
      });
    }
    pass.write(pass.outputs(layers - 1), out);
  });
  const Index per_sample = layers * (l.steps + 1) * 6 * h;
  std::fill(tape + vectors_for(l.batch) * kLanes * per_sample,
            tape + ceil_div(l.batch, kTapeSamples) * kTapeSamples * per_sample, 0.0f);
}

void lstm_backward(const Lstm& l, const float* tape, const float* gradient, float* x_gradient,
                   const std::vector<LstmParameters>& gradients) {
  const Index h = l.hidden, vectors = vectors_for(l.batch), parts = std::min(vectors, kMostParts);
  const Index layers = l.layers.size(), widest = std::max(l.inputs, h),
              size = 4 * h * (widest + h + 1);
  const Scratch<float> sums(parts * layers * size);
  const auto sums_of = [&](Index part, Index layer) {
    float* own = &sums[(part * layers + layer) * size];
    return LstmParameters{own + 4 * h * (h + 1), own + 4 * h, {own, own}};
  };
  parallel_for(parts, 2 * cycles_per_vector(l), [&](Index part) {
    std::fill_n(&sums[part * layers * size], layers * size, 0.0f);
    const Scratch<Vec> flow(l.steps * widest);
    for (Index vector = vectors * part / parts; vector < vectors * (part + 1) / parts; ++vector) {
      const Pass pass(l, tape, vector);
      const Sequence of_outputs = pass.read(gradient, h, flow.get());
      for (Index layer = layers - 1; layer >= 0; --layer) {
        through_layer(l, pass, layer, flow.get(), layer > 0 || x_gradient, sums_of(part, layer));
        if (layer > 0) pass.drop(layer - 1, of_outputs, of_outputs);
      }
      if (x_gradient) pass.write({flow.get(), l.inputs, l.inputs}, x_gradient);
    }
  });
  for (Index layer = 0; layer < layers; ++layer) {
    const auto add_up = [&](Index offset, Index count, float* total) {
      std::fill_n(total, count, 0.0f);
      for (Index part = 0; part < parts; ++part) {
        const float* own = &sums[(part * layers + layer) * size + offset];
        for (Index at = 0; at < count; ++at) total[at] += own[at];
      }
    };
    for (float* bias : gradients[layer].biases) add_up(0, 4 * h, bias);
    add_up(4 * h, 4 * h * h, gradients[layer].of_hidden);
    add_up(4 * h * (h + 1), 4 * h * (layer ? h : l.inputs), gradients[layer].of_input);
  }
}

}  // namespace tsfast
