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
from tests.series import random_windows
from tests.support import assert_close, block_parameters, inception_layer, sines
from tsfast import ops
from tsfast.models import ModernTCN, TimesNet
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


def series(batch, length, channels):
    waves = sines([24] * batch, length, channels) + sines([8] * batch, length, channels)
    return waves + torch.randn(batch, length, channels)


class Call(torch.nn.Module):
    """An op with its parameters, as a module."""

    def __init__(self, function, *groups):
        super().__init__()
        self.function = function
        self.groups = torch.nn.ModuleList(map(torch.nn.ParameterList, groups))

    def forward(self, x):
        return self.function(x, *map(list, self.groups))


def timesnet(widths, batch):
    return TimesNet(d_model=widths[0], d_ff=widths[1], periods="batch"), series(batch, 96, 7)


def moderntcn(variables, ratio, batch):
    return ModernTCN(enc_in=variables, ffn_ratio=ratio), series(batch, 336, variables)


def times_block(widths, batch):
    block = Call(lambda x, *layers: ops.times_block(x, *layers, 5), *block_parameters(*widths, 6))
    return block, 0.1 * series(batch, 192, widths[0])


def inception(widths, batch):
    layer = Call(ops.inception_conv2d, *inception_layer(*widths, 6))
    return layer, torch.randn(batch, widths[0], 8, 24)


def periods(batch):
    return Call(lambda x: ops.select_periods(x, 5)[1]), series(batch, 192, 16)


def depthwise(batch):
    layer = Call(lambda x, own: ops.depthwise_conv1d(x, *own), [torch.randn(448, 1, 51)])
    return layer, torch.randn(batch, 448, 84)


def windows(batch):
    bounds = torch.tensor(random_windows(512, 512), device=DEVICE)
    return Call(lambda x: ops.window_features(x, bounds)), torch.randn(batch, 512)


CASES = {
    f"{name} {widths[0]}/{widths[1]}, batch {batch}": (make, widths, batch)
    for name, make in [
        ("TimesNet", timesnet),
        ("`times_block`", times_block),
        ("`inception_conv2d`", inception),
    ]
    for widths in WIDTHS
    for batch in BATCHES
}
CASES |= {
    f"ModernTCN, {variables} variables, batch {batch}": (moderntcn, variables, ratio, batch)
    for variables, ratio in [(7, 1), (21, 8)]
    for batch in BATCHES
}
CASES |= {
    f"`{name}`, batch {batch}": (make, batch)
    for name, make in [
        ("select_periods", periods),
        ("depthwise_conv1d", depthwise),
        ("window_features", windows),
    ]
    for batch in BATCHES
}


def prepared(module, contender, training):
    """A function of the input that gives the output, after the backward pass in training."""
    module.train(training)
    call = module
    if contender == "torch.compile":
        torch.compiler.reset()
        call = compiled(module)

    def run(x):
        with tsfast.backend(BACKENDS[contender]), torch.set_grad_enabled(training):
            output = call(x.detach().requires_grad_(training))
            if training:
                module.zero_grad()
                output.square().mean().backward()
        return output.detach()

    return Replayed(run) if contender == "triton, graph" else run


def compiled(module):
    """With our ops opened into their plain layers, which the compiler would otherwise not see."""

    def call(x):
        with mock.patch.object(Op, "__call__", plain_layers):
            return inner(x)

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
    torch.manual_seed(0)
    make, *arguments = CASES[case]
    module, x = (each.to(DEVICE) for each in make(*arguments))
    expected = prepared(copy.deepcopy(module), "plain", False)(x)
    check = prepared(module, contender, False)
    assert_close([check(x) for _ in range(3)][-1], expected, 1e-2)  # Both round to TF32.
    run = prepared(module, contender, True) if training else check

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
