#include "layers/activation.h"

#include "core/gelu.h"
#include "core/parallel.h"

namespace tsfast {
namespace {

constexpr Index kRun = 64;

// Calls body(first float, floats, vectors) for runs of at most kRun vectors.
template <class Body>
void for_each_run(Index count, Body body) {
  parallel_for(ceil_div(count, kRun * kLanes), 10 * kRun, [&](Index run) {
    const Index first = run * kRun * kLanes, floats = std::min(kRun * kLanes, count - first);
    body(first, floats, vectors_for(floats));
  });
}

void drop_and_store(const Dropout dropout, const Vec* values, Index first, Index floats,
                    float* out) {
  for_each_vector(floats, [&](Index at, int lanes) {
    const Vec value = values[at / kLanes];
    store(out + first + at, dropout.active() ? value * dropout.factors(first + at) : value, lanes);
  });
}

}  // namespace

void activate(bool relu, Dropout dropout, const float* x, Index count, float* out) {
  for_each_run(count, [=](Index first, Index floats, Index vectors) {
    Vec values[kRun];
    pack(x + first, floats, values);
    for (Index v = 0; relu && v < vectors; ++v) values[v] = at_least(values[v], Vec{});
    if (!relu) apply_gelu(values, vectors);
    drop_and_store(dropout, values, first, floats, out);
  });
}

void activate_backward(bool relu, Dropout dropout, const float* x, const float* gradient,
                       Index count, float* out) {
  for_each_run(count, [=](Index first, Index floats, Index vectors) {
    Vec values[kRun], slopes[kRun];
    pack(x + first, floats, values), pack(gradient + first, floats, slopes);
    for (Index v = 0; relu && v < vectors; ++v) slopes[v] = values[v] <= 0 ? Vec{} : slopes[v];
    if (!relu) apply_gelu(values, slopes, vectors);
    drop_and_store(dropout, slopes, first, floats, out);
  });
}

}  // namespace tsfast
