#include "core/parallel.h"

#include <pthread.h>

#include <atomic>
#include <exception>
#include <vector>

#ifdef TSFAST_OPENMP
// GNU OpenMP's stable entry points. torch's threads belong to that runtime, and a pragma would give
// a Clang build a second pool that fights them for the cores.
extern "C" void GOMP_parallel(void (*)(void*), void* data, unsigned threads, unsigned flags);
extern "C" int omp_get_thread_num();
#endif

namespace tsfast {
namespace {

constexpr Index kSerialCycles = 16'000;  // About what waking a team and moving its data costs.
constexpr Index kRangesPerThread = 8;

thread_local int team_size = 1;

// OpenMP's threads do not exist in a forked child, and a region there would wait for them forever.
bool forked = false;
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] { forked = true; });

// Calls work(thread number) on every thread of a team.
template <class Work>
void open_team([[maybe_unused]] int threads, Work work) {
#ifdef TSFAST_OPENMP
  const auto enter = [](void* erased) { (*static_cast<Work*>(erased))(omp_get_thread_num()); };
  GOMP_parallel(enter, &work, threads, 0);
#else
  work(0);
#endif
}

struct alignas(64) Queue {
  std::atomic<Index> next;
  Index end;
};

}  // namespace

bool has_threads() {
#ifdef TSFAST_OPENMP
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
  // Each thread starts on a stretch of its own, the same in every loop of this length, so that its
  // data stays in its cache from one loop to the next. Then it helps the others.
  std::vector<Queue> queues(threads);
  for (int t = 0; t < threads; ++t) {
    queues[t].next.store(ceil_div(count * t, threads), std::memory_order_relaxed);
    queues[t].end = ceil_div(count * (t + 1), threads);
  }
  std::atomic<bool> failed{false};
  std::exception_ptr failure;
  // Always the whole team: libgomp rebuilds its pool whenever the size changes.
  open_team(threads, [&](int own) {
    const Team alone(1);
    try {
      for (int turn = 0; turn < threads; ++turn) {
        Queue& queue = queues[(own + turn) % threads];
        for (Index at; (at = queue.next.fetch_add(grain, std::memory_order_relaxed)) < queue.end;)
          call(body, at, std::min(at + grain, queue.end));
      }
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace tsfast
