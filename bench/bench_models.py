"""Every registered model that has no benchmark of its own, beside its plain layers."""

import itertools
import statistics
import time
from contextlib import ExitStack
from unittest import mock

import pytest
import torch

from bench import harness
from bench.moderntcn_cases import TCNCase
from bench.report import figure
from tests.support import assert_close
from tsfast import models
from tsfast.data.gaps import RULES
from tsfast.models.recipes import RECIPES
from tsfast.ops.function import _OPS

OTHERS = sorted(set(models.names()) - {"timesnet", "moderntcn", "deepar", *RULES})
CASES = {name: (name, {}) for name in OTHERS}
CASES["patchtst, tslib"] = "patchtst", {"variant": "tslib", "seq_len": 96}
SLOW_IN_STOCK = ("dropout", "moving_average", "exponential_average", "depthwise")


def built(case, variables):
    """By the ETTh1 recipe, unless the case has arguments of its own."""
    name, arguments = CASES[case]
    recipes = RECIPES.get(("long-term", name))
    torch.manual_seed(0)
    arguments = arguments or (recipes["ETTh1"].model if recipes else {})
    return models.get(name).create(arguments | {"enc_in": variables})


def in_turn(runs, seconds=0.6):
    """Each one's median in ms. They take turns, since a machine's speed drifts."""
    times, end = [[] for _ in runs], time.perf_counter() + seconds * len(runs)
    while len(times[0]) < 3 or time.perf_counter() < end:
        for run, own in zip(runs, times, strict=True):
            until = time.perf_counter() + 0.05
            while (start := time.perf_counter()) < until:
                run()
                own.append(time.perf_counter() - start)
    return [1e3 * statistics.median(own) for own in times]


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


@pytest.mark.parametrize(("variables", "batch"), [(7, 32), (321, 4)])
@pytest.mark.parametrize("case", CASES)
def test_beside_plain(tabulate, case, variables, batch):
    def row():
        model, cells = built(case, variables), {"ms (speed-up)": case, "Variables": variables}
        (inputs,) = TCNCase(variables, batch=batch, length=model.seq_len).batches()
        for title, size in (("Training", batch), ("Inference", batch), ("One window", 1)):
            x = [inputs[0][:size]]
            if title == "Training":
                runs = [harness.training(model, x, name, False) for name in ("auto", "reference")]
            else:
                runs = [harness.inference(model, [x], name) for name in ("auto", "reference")]
                assert_close(*(run() for run in runs), 1e-4)
            ours, plain = in_turn(runs)
            cells[title] = f"{figure(ours)} ({plain / ours:.1f}x)"
            if title == "Training":
                cells["Dropout, averages, depthwise"] = f"{share_of_slow_ops(runs[0]):.0%}"
        return cells

    tabulate("models", row)
