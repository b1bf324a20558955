#include "core/parallel.h"

#include <pthread.h>

#include <atomic>
#include <exception>

namespace tsfast {
namespace {

constexpr Index kSerialCycles = 16'000;  // About what waking a team and moving its data costs.
constexpr Index kRangesPerThread = 8;

thread_local int team_size = 1;

// OpenMP's threads do not exist in a forked child, and a region there would wait for them forever.
bool forked = false;
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] { forked = true; });

}  // namespace

bool has_threads() {
#ifdef _OPENMP
  return !forked;
#else
  return false;
#endif
}

Team::Team(int threads) : previous_(team_size) {
  team_size = has_threads() ? std::max(threads, 1) : 1;
}
Team::~Team() { team_size = previous_; }
int Team::size() { return team_size; }

void detail::run_ranges(Index count, Index cycles_each, void (*call)(void*, Index, Index),
                        void* body) {
  if (count <= 0) return;
  const int threads = team_size;
  if (threads == 1 || count == 1 || count * cycles_each < kSerialCycles) {
    return call(body, 0, count);
  }
  const Index grain = std::clamp(ceil_div(kSerialCycles, cycles_each),
                                 std::max<Index>(1, count / (threads * kRangesPerThread)),
                                 ceil_div(count, threads));
  std::atomic<Index> next{0};
  std::atomic<bool> failed{false};
  std::exception_ptr failure;
  // Always the whole team: libgomp rebuilds its pool whenever the size changes.
#pragma omp parallel num_threads(threads)
  {
    const Team alone(1);
    try {
      for (Index begin; (begin = next.fetch_add(grain, std::memory_order_relaxed)) < count;)
        call(body, begin, std::min(begin + grain, count));
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace tsfast
