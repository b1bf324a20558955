"""Single ops, in inference."""

import pytest
import torch
from torch.nn import functional as F

import tsfast
from bench.harness import BACKENDS
from tests.support import inception_layer
from tsfast import ops


def inception(batch, inputs, outputs, height, width):
    x, layer = torch.randn(batch, inputs, height, width), inception_layer(inputs, outputs, 6)
    return lambda: ops.inception_conv2d(x, *layer)


def select_periods(*shape):
    x = torch.randn(shape)
    return lambda: ops.select_periods(x, 5)[1]


def fold(*shape):
    x = torch.randn(shape)
    return lambda: ops.fold(x, 13)


CASES = {
    "`inception_conv2d` 16 to 32, batch 1, 8x24": lambda: inception(1, 16, 32, 8, 24),
    "`inception_conv2d` 16 to 32, batch 32, 8x24": lambda: inception(32, 16, 32, 8, 24),
    "`inception_conv2d` 64 to 64, batch 32, 2x96": lambda: inception(32, 64, 64, 2, 96),
    "`inception_conv2d` 21 to 13, batch 3, 67x59": lambda: inception(3, 21, 13, 67, 59),
    "`select_periods` [32, 192, 16]": lambda: select_periods(32, 192, 16),
    "`select_periods` [8, 1920, 16]": lambda: select_periods(8, 1920, 16),
    "`fold` [32, 192, 16]": lambda: fold(32, 192, 16),
}
DEPTHWISE = [
    (32, 448, 84, 13),
    (32, 448, 84, 51),
    (32, 448, 84, 71),
    (1, 448, 84, 51),
    (3, 37, 997, 31),
]


@pytest.mark.parametrize("contender", BACKENDS)
@pytest.mark.parametrize("case", CASES)
def test_op(measure, case, contender):
    torch.manual_seed(0)
    run = CASES[case]()
    with tsfast.backend("reference"):
        expected = run()
    with tsfast.backend(BACKENDS[contender]):
        measure("ops", case, contender, run, expected)


@pytest.mark.parametrize("contender", ["tsfast", "numba", "conv1d", "channels-last conv2d"])
@pytest.mark.parametrize("shape", DEPTHWISE, ids=str)
def test_depthwise(measure, shape, contender):
    *axes, size = shape
    x, weight = torch.randn(axes), torch.randn(axes[1], 1, size)
    # The rival gets its input in the layout that it likes, and is not charged for that.
    image, kernel = x[:, :, None].contiguous(memory_format=torch.channels_last), weight[:, :, None]
    rivals = {
        "conv1d": lambda: F.conv1d(x, weight, padding="same", groups=len(weight)),
        "channels-last conv2d": lambda: F.conv2d(image, kernel, padding="same", groups=len(weight))[
            :, :, 0
        ],
    }
    run = rivals.get(contender, lambda: ops.depthwise_conv1d(x, weight))
    with tsfast.backend(BACKENDS.get(contender, "auto")):
        measure("depthwise", f"{axes}, kernel {size}", contender, run, rivals["conv1d"]())
