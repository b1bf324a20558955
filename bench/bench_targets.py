"""Each target whose calls are short, with tsfast and its rivals taking turns.

A shared machine changes speed from one second to the next, which would otherwise decide a ratio.
"""

import pytest

from bench import bench_moderntcn, bench_timesnet
from tsfast.benchmarking.timing import in_turn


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


@pytest.mark.parametrize(
    ("table", "case", "goals", "prepared"), TARGETS, ids=[f"{t[0]} {t[1]}" for t in TARGETS]
)
def test_in_turn(benchmark, threads, table, case, goals, prepared):
    names = ["tsfast", "accelerate", *(name for rival in goals for name in rival.split(" or "))]
    runs = {name: prepared(case, name, threads) for name in names}
    times = benchmark.pedantic(in_turn, (runs, 0.8))
    benchmark.extra_info.update(
        table="in turn", of=table, case=str(case), threads=threads, times=times
    )
