"""Single ops, in inference, at the sizes that `tsfast bench` has by default."""

import pytest
import torch
from torch.nn import functional as F

import tsfast
from bench.harness import BACKENDS
from bench.report import figure
from tests.support import assert_close
from tsfast import benchmarking, ops
from tsfast.benchmarking.timing import in_turn

DEPTHWISE = [(32, 448, 84, 13), (32, 448, 84, 51), (1, 448, 84, 51), (3, 37, 997, 31)]


@pytest.mark.parametrize("name", ops.__all__)
def test_op(tabulate, name):
    def row():
        found = benchmarking.compare(name, backends=list(BACKENDS.values()), seconds=0.3)
        cells = {key: figure(each["ms"]) for key, each in zip(BACKENDS, found.results, strict=True)}
        share = f"{found.results[0]['share_of_peak']:.0%} of {found.bound}"
        return {"ms": f"`{name}`"} | cells | {"Share of the peak": share}

    tabulate("ops", row)


@pytest.mark.parametrize("shape", DEPTHWISE, ids=str)
def test_depthwise(tabulate, shape):
    *axes, size = shape
    x, weight = torch.randn(axes), torch.randn(axes[1], 1, size)
    # The rival gets its input in the layout that it likes, and is not charged for that.
    image, kernel = x[:, :, None].contiguous(memory_format=torch.channels_last), weight[:, :, None]
    options = {"padding": "same", "groups": len(weight)}
    runs = {
        "tsfast": lambda: ops.depthwise_conv1d(x, weight),
        "numba": tsfast.backend("numba")(lambda: ops.depthwise_conv1d(x, weight)),
        "`conv1d`": lambda: F.conv1d(x, weight, **options),
        "channels-last `conv2d`": lambda: F.conv2d(image, kernel, **options)[:, :, 0],
    }
    for run in runs.values():
        assert_close(run(), runs["`conv1d`"]())
    about = {"ms": f"{axes}, kernel {size}"}
    tabulate("depthwise", lambda: about | {k: figure(v) for k, v in in_turn(runs, 0.3).items()})
