"""Peak memory of training, each measured in a process of its own. Linux only."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

from bench import harness
from bench.moderntcn_cases import TCNCase
from bench.timesnet_cases import Case

CASES = [Case(trained=True), Case(64, 64), Case(256, 512), TCNCase(), TCNCase(21, 8)]


def resident_megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def peak_growth(case, backend):
    """How far a step raises the resident set over the model, its input and loaded libraries."""
    tiny = Case(2, 2, batch=2) if isinstance(case, Case) else TCNCase(2, batch=2, width=2)
    warm_up, step = (
        harness.training(c.model(), c.batches()[0], backend, check=False) for c in (tiny, case)
    )
    warm_up()
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before = resident_megabytes("VmRSS")
    step()
    return resident_megabytes("VmHWM") - before


@pytest.mark.parametrize(("contender", "backend"), [("tsfast", "auto"), ("plain", "reference")])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_peak_memory(benchmark, case, contender, backend):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        megabytes = benchmark.pedantic(lambda: pool.submit(peak_growth, case, backend).result())
    benchmark.extra_info.update(
        table="memory",
        case=f"{'TimesNet' if isinstance(case, Case) else 'ModernTCN'}, {case}",
        contender=contender,
        value=megabytes,
    )
