"""Each op and model on a GPU, beside eager cuDNN, the merged convolution and torch.compile.

Inputs are generated, since a GPU machine may have no data. The slow-starting contender comes last,
so that a deadline costs only its figures.
"""

import copy
import os
import time
from unittest import mock

import pytest
import torch

import tsfast
from tests.support import assert_close
from tsfast import benchmarking
from tsfast.nn import Replayed
from tsfast.ops.function import _OPS, Op

BACKENDS = {
    "tsfast": "auto",
    "triton, graph": "triton",
    "plain": "reference",
    "merged": "torch",
    "torch.compile": "reference",
}
WIDTHS, BATCHES = [(16, 32), (64, 64), (256, 512)], [32, 1, 512]
DEVICE = "cuda"
_SECONDS_PER_CONTENDER = 0.2

# The reference reads its seed on the host, a wait that the authors' dropout does not have.
STOCK_DROPOUT = {"reference": lambda inputs, p: [torch.dropout(inputs[0], p, True)]}

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@pytest.fixture(autouse=True)
def _stock_dropout():
    with mock.patch.dict(_OPS["dropout"].composites, STOCK_DROPOUT):
        yield


WIDE = {
    "TimesNet": ("timesnet", "d_model", "d_ff"),
    "`times_block`": ("times_block", "d_model", "d_ff"),
    "`inception_conv2d`": ("inception_conv2d", "inputs", "outputs"),
}
SHAPES = {
    f"{title} {a}/{b}": (name, {first: a, second: b})
    for title, (name, first, second) in WIDE.items()
    for a, b in WIDTHS
}
SHAPES |= {
    f"ModernTCN, {variables} variables": ("moderntcn", {"enc_in": variables, "ffn_ratio": ratio})
    for variables, ratio in [(7, 1), (21, 8)]
}
SHAPES |= {f"`{n}`": (n, {}) for n in ("select_periods", "depthwise_conv1d", "window_features")}
CASES = {
    f"{title}, batch {batch}": (name, sizes | {"batch": batch})
    for title, (name, sizes) in SHAPES.items()
    for batch in BATCHES
}


def prepared(module, rest, contender, training):
    """A function of the input that gives the output, after the backward pass in training."""
    module.train(training)
    call = module
    if contender == "torch.compile":
        torch.compiler.reset()
        call = compiled(module)

    def run(x):
        with tsfast.backend(BACKENDS[contender]), torch.set_grad_enabled(training):
            output = call(x.detach().requires_grad_(training), *rest)
            if training:
                module.zero_grad()
                output.square().mean().backward()
        return output.detach()

    return Replayed(run) if contender == "triton, graph" else run


def compiled(module):
    """With our ops opened into their plain layers, which the compiler would otherwise not see."""

    def call(*inputs):
        with mock.patch.object(Op, "__call__", plain_layers):
            return inner(*inputs)

    inner = torch.compile(module)
    return call


def plain_layers(op, inputs, *options, backend=None):
    return op.composites["reference"](inputs, *options)


@pytest.mark.parametrize("training", [False, True], ids=["inference", "training"])
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("contender", BACKENDS)
def test_time(benchmark, contender, case, training):
    if time.time() > float(os.environ.get("TSFAST_BENCH_DEADLINE", "inf")):
        pytest.skip("out of time")
    if contender == "torch.compile" and not (case.endswith("batch 32") and "window" not in case):
        pytest.skip("compiled at batch 32 only, and not as a loop over 512 windows")
    module, (x, *rest), _ = benchmarking.build(*CASES[case]).to(DEVICE)
    expected = prepared(copy.deepcopy(module), rest, "plain", False)(x)
    check = prepared(module, rest, contender, False)
    assert_close([check(x) for _ in range(3)][-1], expected, 1e-2)  # Both round to TF32.
    run = prepared(module, rest, contender, True) if training else check

    def finished():
        start = time.perf_counter()
        run(x)
        torch.get_device_module(DEVICE).synchronize()
        return time.perf_counter() - start

    rounds = int(_SECONDS_PER_CONTENDER / [finished() for _ in range(4)][-1])
    table = f"gpu-{'training' if training else 'inference'}"
    benchmark.extra_info.update(table=table, case=case, contender=contender)
    benchmark.extra_info.update(device=torch.cuda.get_device_name())
    benchmark.pedantic(finished, rounds=min(max(rounds, 2), 500))
