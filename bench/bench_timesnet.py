"""Whole TimesNet models, through the public interface."""

from functools import cache

import pytest

from bench import harness
from bench.harness import BACKENDS, skip_unless_reported
from bench.timesnet_cases import Case, with_blocks_of, with_frozen_periods

OWN = list(BACKENDS)
ALL = [*OWN, "accelerate", "neuralforecast"]
EXPORTED = ["torch.compile", *harness.ENGINES]

# Each case with its contenders, and the ratio to each rival that it is held to.
CASES = {
    Case(trained=True, per_sample=True): ([*ALL, "PyPOTS", *EXPORTED], {"plain": 30}),
    Case(trained=True, per_sample=True, batch=1): ([*ALL, "PyPOTS", *EXPORTED], {"plain": 20}),
    Case(): (ALL, {"merged": 5}),
    Case(per_sample=True): (["tsfast", "merged"], None),
    Case(64, 64): (ALL, {"merged": 5}),
    Case(64, 64, per_sample=True): (["tsfast", "merged"], None),
    Case(24, 40, batch=3, length=101): (OWN, None),
    Case(6, 10, batch=512, length=37): (OWN, None),
    Case(batch=8, length=960): (OWN, None),
    Case(trained=True, backward=True): ([*ALL, "PyPOTS"], {"plain": 15}),
    Case(64, 64, backward=True): (ALL, {"merged": 5}),
    Case(256, 512, backward=True): (["tsfast", "merged", "accelerate"], {"merged": 5}),
    Case(24, 40, batch=3, length=101, backward=True): (OWN, None),
    Case(batch=8, length=960, backward=True): (OWN, None),
}


@cache
def expected_output(case, pooled):
    return harness.inference(case.model(pooled), case.batches(), "torch")()


def is_pooled(case, contender):
    return not case.per_sample or contender not in ("tsfast", "numba", "merged")


def prepared(case, contender, pooled, threads):
    batches = case.batches()
    if contender in harness.ENGINES:
        graph = harness.to_onnx(with_frozen_periods(case, batches[0]), batches[0])
        return harness.ENGINES[contender](graph, batches[0], threads)
    model = case.model(pooled) if contender in BACKENDS else with_blocks_of(contender, case)
    return harness.eager(model, batches, contender, case.backward)


@pytest.mark.parametrize(
    ("case", "contender"),
    [(case, contender) for case, (contenders, _) in CASES.items() for contender in contenders],
    ids=str,
)
def test_timesnet(measure, threads, case, contender):
    skip_unless_reported(threads, contender, CASES[case][1])
    pooled = is_pooled(case, contender)
    table = "TimesNet-training" if case.backward else "TimesNet-inference"
    run, expected = prepared(case, contender, pooled, threads), expected_output(case, pooled)
    measure(table, str(case), contender, run, expected, target=CASES[case][1])
