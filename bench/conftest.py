import gc
import os
import time

import pytest
import torch

from tests.support import assert_close

_SECONDS_PER_CONTENDER = 0.5


def _timed(run):
    start = time.perf_counter()
    return run(), time.perf_counter() - start


@pytest.fixture(params=sorted({1, os.cpu_count()}), ids="{} threads".format)
def threads(request):
    torch.set_num_threads(request.param)
    yield request.param
    torch.set_num_threads(os.cpu_count())


@pytest.fixture
def tabulate(benchmark):
    """Runs `compute` once. Its {column: value} becomes a row of a table in the docs."""

    def record(table, compute):
        benchmark.extra_info.update(table=table, row=benchmark.pedantic(compute))
        return benchmark.extra_info["row"]

    return record


@pytest.fixture
def measure(benchmark, threads):
    """Checks the result of `run`, then times it as a cell of a table in the docs.

    A `slow` one runs once, and its caller checks the result.
    """

    def record(table, case, contender, run, expected=None, slow=False, **figures):
        benchmark.extra_info.update(table=table, case=case, contender=contender, threads=threads)
        benchmark.extra_info.update(figures)
        if slow:
            benchmark.pedantic(run)
            return
        result, seconds = _timed(run)
        if expected is not None:
            assert_close(torch.as_tensor(result), expected, 1e-4)
        gc.collect()
        if seconds < 2 or contender in ("torch.compile", "numba"):  # Those two have just compiled.
            _, seconds = _timed(run)
        rounds = int(_SECONDS_PER_CONTENDER / seconds)
        benchmark.pedantic(
            run, rounds=min(max(rounds, 1 + (seconds < 2)), 5000), warmup_rounds=rounds // 10
        )

    return record
