#include "deepar/sampling.h"

#include "core/gemm.h"
#include "core/memory.h"
#include "core/parallel.h"
#include "core/transpose.h"

namespace tsfast {
namespace {

constexpr Index kUnits = 6;  // Whose gates stay in the first cache until they are activated.

// A layer as one map of its input and its own last output, with each unit's gates together.
class PackedLayer {
 public:
  PackedLayer(const LstmParameters& p, Index inputs, Index hidden)
      : depth(inputs + hidden),
        weights_(ceil_div(hidden, kUnits) * 4 * kUnits * depth),
        bias_(4 * hidden) {
    for (Index row = 0; row < 4 * hidden; ++row) {
      const Index from = row % 4 * hidden + row / 4;
      float* to = &weights_[row / (4 * kUnits) * 4 * kUnits * depth + row % (4 * kUnits)];
      for (Index k = 0; k < depth; ++k)
        to[k * 4 * kUnits] =
            k < inputs ? p.of_input[from * inputs + k] : p.of_hidden[from * hidden + k - inputs];
      bias_[row] = p.biases[0][from] + p.biases[1][from];
    }
  }

  void gates_of(Index unit, Index units, const Vec* in, Index vectors, Vec* gates) const {
    multiply(4 * units, vectors, depth, {&weights_[4 * unit * depth], 1, 4 * kUnits},
             {in, vectors, 1}, {gates, vectors, 1}, false, &bias_[4 * unit]);
  }

  const Index depth;

 private:
  std::vector<float> weights_, bias_;
};

struct Keys {
  Bits low, high;
};

struct Network {
  explicit Network(const Autoregression& model)
      : model(model), inputs(model.lags.size() + model.features) {
    for (const LstmParameters& layer : model.layers)
      layers.emplace_back(layer, layers.empty() ? inputs : model.hidden, model.hidden);
  }
  Index units() const { return layers.size() * model.hidden; }
  Index cycles_per_step() const {
    return units() * (4 * model.hidden + 30) + 2 * inputs * model.hidden;
  }

  const Autoregression& model;
  const Index inputs;
  std::vector<PackedLayer> layers;
};

// Some vectors of sequences that advance together. Arrays are [row, vector].
class Strip {
 public:
  Strip(const Network& network, const Histories& histories, Index vectors)
      : network_(network),
        reach_(histories.reach),
        vectors_(vectors),
        values_((histories.reach + histories.steps) * vectors),
        rows_((network.inputs + 2 * network.units()) * vectors),
        work_((4 * kUnits + network.model.hidden) * vectors) {
    std::fill_n(state(), 2 * network.units() * vectors, Vec{});
  }

  Vec* values(Index step) const { return &values_[(reach_ + step) * vectors_]; }
  Vec* features() const { return &rows_[network_.model.lags.size() * vectors_]; }
  // Every layer's output, and then every layer's cell.
  Vec* state() const { return &rows_[network_.inputs * vectors_]; }

  void advance(Index step) const {
    const Index n = vectors_, hidden = network_.model.hidden;
    Vec *to = rows_.get(), *gates = work_.get(), *next = gates + 4 * kUnits * n;
    for (Index lag : network_.model.lags) to = std::copy_n(values(step - lag), n, to);
    Vec* own = state();
    for (const PackedLayer& layer : network_.layers) {
      Vec* cells = own + network_.units() * n;
      for (Index first = 0; first < hidden; first += kUnits) {
        const Index units = std::min(kUnits, hidden - first);
        layer.gates_of(first, units, own + (hidden - layer.depth) * n, n, gates);
        for (Index j = 0; j < units; ++j)
          for (Index v = 0, at = (first + j) * n; v < n; ++v)
            next[at + v] = advance_cell(gates + 4 * j * n + v, n, cells[at + v]);
      }
      own = std::copy_n(next, hidden * n, own);
    }
  }

  // Fills this step's gaps. Lane i of the strip has the counter `first + i * increment`.
  void draw(Index step, const Keys& keys, Vec scales, Index first, Index increment) const {
    const Autoregression& m = network_.model;
    const Index n = vectors_;
    Vec* raw = work_.get();
    multiply(outputs_of(m.likelihood), n, m.hidden, {m.head_weight, m.hidden, 1},
             {state() + (network_.units() - m.hidden) * n, n, 1}, {raw, n, 1}, false, m.head_bias);
    for (Index v = 0; v < n; ++v) {
      const Bits counter = (Bits)kLaneNumbers * std::uint32_t(increment) +
                           std::uint32_t(first + v * kLanes * increment);
      const Vec drawn =
          tsfast::draw(m.likelihood, m.floors, raw + v, n, scales, {keys.low, keys.high, counter});
      Vec& value = values(step)[v];
      value = value == value ? value : drawn;
    }
  }

 private:
  const Network& network_;
  const Index reach_, vectors_;
  const Scratch<Vec> values_, rows_, work_;
};

// Runs one vector of series up to step `end`, calling after(step, strip) after each.
template <class After>
void run_series(const Network& network, const Histories& h, Index vector, Index end, After after) {
  const Index first = vector * kLanes, length = h.reach + h.steps, width = network.model.features;
  const int lanes = lanes_in(h.batch, vector);
  const Strip strip(network, h, 1);
  read_across(h.values + first * length, length, lanes, length, strip.values(-h.reach));
  for (Index t = 0; t < end; ++t) {
    read_across(h.features + (first * h.steps + t) * width, h.steps * width, lanes, width,
                strip.features());
    strip.advance(t);
    after(t, strip);
  }
}

void one_path_each(const Network& network, const Histories& h, Index kept, float* out) {
  parallel_for(vectors_for(h.batch), h.steps * network.cycles_per_step(), [&](Index vector) {
    const Index first = vector * kLanes;
    const int lanes = lanes_in(h.batch, vector);
    Keys keys{};
    for (int i = 0; i < lanes; ++i)
      keys.low[i] = h.seeds[first + i], keys.high[i] = h.seeds[first + i] >> 32;
    run_series(network, h, vector, h.steps, [&](Index t, const Strip& strip) {
      strip.draw(t, keys, load(h.scales + first, lanes), t, 0);
      if (t == h.steps - 1)
        write_across(strip.values(h.steps - kept), kept, out + first * kept, kept, lanes);
    });
  });
}

// states [batch, 2 * units] is each series' after its step in `gaps`.
void encode(const Network& network, const Histories& h, const Index* gaps, float* states) {
  const Index size = 2 * network.units();
  parallel_for(vectors_for(h.batch), h.steps * network.cycles_per_step(), [&](Index vector) {
    const Index first = vector * kLanes, end = first + lanes_in(h.batch, vector);
    const auto keep = [&](Index t, const Strip& strip) {
      for (Index s = first; s < end; ++s)
        for (Index j = 0; gaps[s] == t && j < size; ++j)
          states[s * size + j] = strip.state()[j][s - first];
    };
    run_series(network, h, vector, 1 + *std::max_element(gaps + first, gaps + end), keep);
  });
}

void spread(const float* from, Index count, Index vectors, Vec* to) {
  for (Index i = 0; i < count; ++i) to = std::fill_n(to, vectors, splat(from[i]));
}

}  // namespace

void sample_paths(const Autoregression& model, const Histories& h, Index kept, Index paths,
                  float* out) {
  const Network network(model);
  if (paths == 1) return one_path_each(network, h, kept, out);
  const Index length = h.reach + h.steps, size = 2 * network.units();
  const Scratch<Index> gaps(h.batch);
  for (Index s = 0; s < h.batch; ++s) {
    const float* run = h.values + s * length + h.reach;
    gaps[s] =
        std::find_if(run, run + h.steps - 1, [](float value) { return value != value; }) - run;
  }
  const Scratch<float> states(h.batch * size);
  encode(network, h, gaps.get(), states.get());

  const Index vectors = vectors_for(paths), strips = ceil_div(vectors, kStrip);
  parallel_for(h.batch * strips, kept * kStrip * network.cycles_per_step(), [&](Index task) {
    const Index s = task / strips, first = vectors * (task % strips) / strips;
    const Index n = vectors * (task % strips + 1) / strips - first, path = first * kLanes;
    const Keys keys{Bits{} + std::uint32_t(h.seeds[s]), Bits{} + std::uint32_t(h.seeds[s] >> 32)};
    const Strip strip(network, h, n);
    spread(h.values + s * length, length, n, strip.values(-h.reach));
    spread(&states[s * size], size, n, strip.state());
    for (Index t = gaps[s]; t < h.steps; ++t) {
      spread(h.features + (s * h.steps + t) * model.features, model.features, n, strip.features());
      if (t > gaps[s]) strip.advance(t);
      strip.draw(t, keys, splat(h.scales[s]), path * h.steps + t, h.steps);
    }
    for (Index t = 0; t < kept; ++t)
      unpack(strip.values(h.steps - kept + t), std::min(n * kLanes, paths - path),
             out + (s * kept + t) * paths + path);
  });
}

}  // namespace tsfast
