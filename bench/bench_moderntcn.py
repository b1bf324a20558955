"""Whole ModernTCN models, through the public interface."""

from functools import cache

import pytest

from bench import harness
from bench.harness import BACKENDS, skip_unless_reported
from bench.moderntcn_cases import PlainLayers, TCNCase

OWN = ["tsfast", "numba", "plain"]
PEERS = [*OWN, "accelerate", "PyPOTS"]
ENGINES = [f"{engine}, merged" for engine in harness.ENGINES]
ALL = [*PEERS, *harness.ENGINES, *ENGINES]
EXPORTED, MERGED = " or ".join(harness.ENGINES), " or ".join(ENGINES)

# Each case with its contenders, and the ratio to each rival that it is held to.
CASES = {
    TCNCase(batch=1): ([*ALL, "torch.compile"], {EXPORTED: 2, MERGED: 2}),
    TCNCase(): ([*ALL, "torch.compile"], {EXPORTED: 1.5, MERGED: 1.5}),
    TCNCase(21, 8): (ALL, {EXPORTED: 1.5, MERGED: 1.5}),
    TCNCase(21, 8, batch=1): ([*OWN, *ENGINES], None),
    TCNCase(1): ([*OWN, *ENGINES], None),
    TCNCase(321, batch=3): ([*OWN, *ENGINES], None),
    TCNCase(kernel=13): ([*OWN, *ENGINES], None),
    TCNCase(kernel=71): ([*OWN, *ENGINES], None),
    TCNCase(5, 3, batch=3, kernel=31, length=997, width=40): ([*OWN, *ENGINES], None),
    TCNCase(backward=True): (PEERS, {"plain": 10}),
    TCNCase(21, 8, backward=True): (PEERS, {"plain": 10}),
    TCNCase(1, backward=True): (OWN, None),
    TCNCase(321, batch=3, backward=True): (OWN, None),
    TCNCase(kernel=13, backward=True): (OWN, None),
    TCNCase(kernel=71, backward=True): (OWN, None),
    TCNCase(5, 3, batch=3, kernel=31, length=997, width=40, backward=True): (OWN, None),
}


@cache
def expected_output(case):
    return harness.inference(case.model(), case.batches(), "reference")()


def prepared(case, contender, threads):
    batches = case.batches()
    engine = contender.removesuffix(", merged")
    if engine in harness.ENGINES:
        graph = harness.to_onnx(PlainLayers(case, merged=engine != contender), batches[0])
        return harness.ENGINES[engine](graph, batches[0], threads)
    model = case.model() if contender in BACKENDS else PlainLayers(case)
    return harness.eager(model, batches, contender, case.backward)


@pytest.mark.parametrize(
    ("case", "contender"),
    [(case, contender) for case, (contenders, _) in CASES.items() for contender in contenders],
    ids=str,
)
def test_moderntcn(measure, threads, case, contender):
    skip_unless_reported(threads, contender, CASES[case][1])
    table = "ModernTCN-training" if case.backward else "ModernTCN-inference"
    run = prepared(case, contender, threads)
    measure(table, str(case), contender, run, expected_output(case), target=CASES[case][1])
