// The one parallel loop. Work is handed out dynamically, so for reproducible bits no result may
// depend on how a loop is split.
#pragma once

#include "core/simd.h"

namespace tsfast {

// Lets the parallel loops of this thread use `threads` threads while it lives.
class Team {
 public:
  explicit Team(int threads);
  ~Team();
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  // 1 inside a parallel loop, after a fork, and in builds without OpenMP.
  static int size();

 private:
  int previous_;
};

bool has_threads();

// The cost of an item that is always worth a thread of its own.
constexpr Index kCostly = 1 << 20;

namespace detail {
void run_ranges(Index count, Index cycles_each, void (*call)(void*, Index, Index), void* body);
}

// Calls body(begin, end) over [0, count). `cycles_each` is a rough cost: cheap loops stay serial.
// A loop that runs serially leaves the threads to the loops nested in it.
template <class Body>
void parallel_ranges(Index count, Index cycles_each, Body body) {
  detail::run_ranges(
      count, cycles_each,
      [](void* erased, Index begin, Index end) { (*static_cast<Body*>(erased))(begin, end); },
      &body);
}

template <class Body>
void parallel_for(Index count, Index cycles_each, Body body) {
  parallel_ranges(count, cycles_each, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) body(i);
  });
}

}  // namespace tsfast
