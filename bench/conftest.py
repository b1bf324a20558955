import gc
import os
import time

import pytest
import torch

from tests.support import assert_close

_SECONDS_PER_CONTENDER = 1.5


@pytest.fixture(scope="session", params=sorted({1, os.cpu_count()}), ids="{} threads".format)
def threads(request):
    torch.set_num_threads(request.param)
    return request.param


@pytest.fixture
def measure(benchmark, threads):
    """Times `run` as one cell of a table in docs/performance.md, once its result has been checked."""

    def record(table, case, contender, run, expected=None, **figures):
        result = run()
        if expected is not None:
            assert_close(torch.as_tensor(result), expected, 1e-4)
        gc.collect()
        start = time.perf_counter()
        run()
        rounds = int(_SECONDS_PER_CONTENDER / (time.perf_counter() - start))
        benchmark.extra_info.update(table=table, case=case, contender=contender, threads=threads)
        benchmark.extra_info.update(figures)
        benchmark.pedantic(run, rounds=min(max(rounds, 3), 5000), warmup_rounds=rounds // 10)

    return record
