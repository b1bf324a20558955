"""Every registered model that has no benchmark of its own, beside its plain layers."""

import itertools
import time
from contextlib import ExitStack
from unittest import mock

import pytest

from bench.report import figure
from tsfast import benchmarking, models
from tsfast.benchmarking.comparison import disagreements, runner
from tsfast.benchmarking.timing import in_turn
from tsfast.data.gaps import RULES
from tsfast.models.recipes import RECIPES
from tsfast.ops.function import _OPS

OTHERS = sorted(set(models.names()) - {"timesnet", "moderntcn", "deepar", *RULES})
CASES = {name: (name, {}) for name in OTHERS}
CASES["patchtst, tslib"] = "patchtst", {"variant": "tslib", "seq_len": 96}
CASES["moment"] = "moment", {"seq_len": 192}
CASES["time_llm"] = "time_llm", {"num_tokens": 100, "batch": 2}
SLOW_IN_STOCK = ("dropout", "moving_average", "exponential_average", "depthwise")


def built(case, **sizes):
    """By the ETTh1 recipe, unless the case has arguments of its own."""
    name, arguments = CASES[case]
    recipes = RECIPES.get(("long-term", name))
    return benchmarking.build(
        name, (arguments or (recipes["ETTh1"].model if recipes else {})) | sizes
    )


def share_of_slow_ops(run):
    """Of the time of `run`, in both passes of the ops that were slow in stock torch."""
    spent = []

    def timed(call):
        def counting(*arguments):
            start, result = time.perf_counter(), call(*arguments)
            spent.append(time.perf_counter() - start)
            return result

        return counting

    slow = [op for name, op in _OPS.items() if any(word in name for word in SLOW_IN_STOCK)]
    with ExitStack() as patches:
        for op, name in itertools.product(slow, ("forward", "backward")):
            patches.enter_context(mock.patch.object(op, name, timed(getattr(op, name))))
        start = time.perf_counter()
        while time.perf_counter() < start + 0.3:
            run()
        return sum(spent) / (time.perf_counter() - start)


@pytest.mark.parametrize("case", CASES)
def test_beside_plain(tabulate, case):
    def row():
        cells, usual = {"ms (speed-up)": case}, built(case)
        assert not disagreements(usual, ["auto"], False)
        for title, own in (
            ("Inference", usual),
            ("One window", built(case, batch=1)),
            ("Training", usual),
        ):
            own.module.train(training := title == "Training")
            runs = {name: runner(own, name, training) for name in ("auto", "reference")}
            ours, plain = in_turn(runs, 0.4).values()
            cells[title] = f"{figure(ours)} ({plain / ours:.1f}x)"
        return cells | {"Dropout, averages, depthwise": f"{share_of_slow_ops(runs['auto']):.0%}"}

    tabulate("models", row)
