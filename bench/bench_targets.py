"""Each target whose calls are short, with tsfast and its rivals taking turns.

A shared machine changes speed from one second to the next, which would otherwise decide a ratio.
"""

import time
from statistics import median

import pytest

from bench import bench_moderntcn, bench_timesnet

_TURNS, _SECONDS_PER_TURN = 12, 0.1


def timesnet(case, contender, threads):
    pooled = bench_timesnet.is_pooled(case, contender)
    return bench_timesnet.prepared(case, contender, pooled, threads)


TARGETS = [
    (f"{model}-{'training' if case.backward else 'inference'}", case, goals, prepared)
    for model, cases, prepared in [
        ("TimesNet", bench_timesnet.CASES, timesnet),
        ("ModernTCN", bench_moderntcn.CASES, bench_moderntcn.prepared),
    ]
    for case, (_, goals) in cases.items()
    if goals and getattr(case, "d_model", 0) < 256
]


def one_turn(run):
    """The median of a few calls, so that the first, which finds the caches cold, does not count."""
    times, end = [], time.perf_counter() + _SECONDS_PER_TURN
    while (start := time.perf_counter()) < end:
        run()
        times.append(time.perf_counter() - start)
    return median(times)


@pytest.mark.parametrize(
    ("table", "case", "goals", "prepared"), TARGETS, ids=[f"{t[0]} {t[1]}" for t in TARGETS]
)
def test_in_turn(benchmark, threads, table, case, goals, prepared):
    names = ["tsfast", "accelerate", *(name for rival in goals for name in rival.split(" or "))]
    runs = {name: prepared(case, name, threads) for name in names}
    slowest = max(one_turn(run) for run in runs.values())
    turns = []
    benchmark.pedantic(
        lambda: turns.append({name: one_turn(run) for name, run in runs.items()}),
        rounds=_TURNS if slowest < 0.25 else 3,
    )
    times = {name: 1e3 * median(turn[name] for turn in turns) for name in names}
    benchmark.extra_info.update(
        table="in turn", of=table, case=str(case), threads=threads, times=times
    )
