"""Peak memory of training."""

import pytest

from bench import harness
from bench.memory import in_fresh_process, peak_growth
from bench.moderntcn_cases import TCNCase
from bench.timesnet_cases import Case

CASES = [Case(trained=True), Case(64, 64), Case(256, 512), TCNCase(), TCNCase(21, 8)]


def step_growth(case, backend):
    """How far a step raises the resident set over the model, its input and loaded libraries."""
    tiny = Case(2, 2, batch=2) if isinstance(case, Case) else TCNCase(2, batch=2, width=2)
    warm_up, step = (
        harness.training(c.model(), c.batches()[0], backend, check=False) for c in (tiny, case)
    )
    warm_up()
    return peak_growth(step)


@pytest.mark.parametrize(("contender", "backend"), [("tsfast", "auto"), ("plain", "reference")])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_peak_memory(benchmark, case, contender, backend):
    megabytes = benchmark.pedantic(in_fresh_process, (step_growth, case, backend))
    benchmark.extra_info.update(
        table="memory",
        case=f"{'TimesNet' if isinstance(case, Case) else 'ModernTCN'}, {case}",
        contender=contender,
        value=megabytes,
    )
