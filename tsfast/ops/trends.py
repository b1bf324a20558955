"""Moving and exponential averages over time in [batch, time, channels]."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from tsfast import native
from tsfast.ops.checks import as_count, check_input
from tsfast.ops.function import (
    Gradients,
    Kernel,
    Op,
    Tensors,
    at_least_float32,
    empty_like,
    like_input,
    stock_elsewhere,
)

_BLOCK = 128  # Steps that the stock form of a recurrence takes in one product.


def moving_average(x: Tensor, window: int) -> Tensor:
    """With both ends repeated. An even window has one more step after its own than before it."""
    check_input(x, "batch", "time", "channels")
    return like_input(_moving_op([x], as_count(window, "window"))[0], x)


def after_moving_average(weight: Tensor, window: int) -> Tensor:
    """The matrix that does to a series what `weight` [outputs, time] does to its moving average."""
    return like_input(_transposed_op([weight.T[None]], window)[0][0].T, weight)


def exponential_average(x: Tensor, alpha: float, beta: float | None = None) -> Tensor:
    """Each step is `alpha` of its value and the rest of the last result. With `beta` it is Holt's
    method, whose slope starts as the first difference."""
    check_input(x, "batch", "time", "channels")
    check_smoothing(alpha, beta)
    return like_input(
        _exponential_op([x], float(alpha), None if beta is None else float(beta))[0], x
    )


def check_smoothing(alpha: float, beta: float | None) -> None:
    if not (0 < alpha <= 1 and 0 <= (beta or 0) <= 1):
        raise ValueError(f"alpha must lie in (0, 1] and beta in [0, 1], not {alpha} and {beta}")


def _moving_reference(inputs: Tensors, window: int) -> Tensors:
    x = at_least_float32(inputs[0])
    ends = x[:, :1].expand(-1, (window - 1) // 2, -1), x[:, -1:].expand(-1, window // 2, -1)
    return [F.avg_pool1d(torch.cat([ends[0], x, ends[1]], 1).mT, window, 1).mT]


def _moving_torch(inputs: Tensors, window: int) -> Tensors:
    x = inputs[0]
    if not x.is_cpu:
        return _moving_reference(inputs, window)
    # As a channels-last image, for which the pooling has a vector loop.
    image = at_least_float32(x)[:, None].permute(0, 3, 1, 2)
    padded = F.pad(image, ((window - 1) // 2, window // 2, 0, 0), "replicate")
    return [F.avg_pool2d(padded, (1, window), 1)[:, :, 0].mT]


def _transposed_torch(inputs: Tensors, window: int) -> Tensors:
    x = at_least_float32(inputs[0])
    identity = torch.eye(x.shape[1], dtype=x.dtype, device=x.device)
    return [_moving_reference([identity[None]], window)[0].mT @ x]


@lru_cache(maxsize=32)
def _block_map(steps: int, alpha: float, beta: float) -> NDArray[np.float64]:
    """From a level, a slope and some values to their averages and the last slope."""
    level, slope, *values = np.eye(2 + steps)
    rows = []
    for value in values:
        surprise = value - level - slope
        level, slope = level + slope + alpha * surprise, slope + alpha * beta * surprise
        rows.append(level)
    return np.stack([*rows, slope])


def _exponential_reference(inputs: Tensors, alpha: float, beta: float | None) -> Tensors:
    x = at_least_float32(inputs[0])
    parts = [first := x[:, :1]]
    slope = 0 * first if beta is None else x[:, 1:2] - first
    for start in range(1, x.shape[1], _BLOCK):
        block = x[:, start : start + _BLOCK]
        matrix = x.new_tensor(_block_map(block.shape[1], alpha, beta or 0.0))
        result = matrix @ torch.cat([parts[-1][:, -1:], slope, block], 1)
        parts, slope = [*parts, result[:, :-1]], result[:, -1:]
    return [torch.cat(parts, 1)]


def _filter(
    name: str, options: str, composites: dict[str, Callable[..., Tensors]], transposed: bool = False
) -> Op:
    def run(x: Tensor, out: Tensor | None, adjoint: bool, *settings: Any) -> None:
        getattr(native.kernels(), name)(
            x.contiguous(), *settings, adjoint, out, torch.get_num_threads()
        )

    def forward(inputs: Tensors, outputs: Tensors, *settings: Any) -> None:
        run(inputs[0], outputs[0], transposed, *settings)

    def backward(
        _: Tensors, __: Tensors, gradient: Tensor, into: Gradients, *settings: Any
    ) -> None:
        run(gradient, into[0], not transposed, *settings)

    return Op(
        name + "_transposed" * transposed,
        options,
        lambda inputs, *_: [empty_like(inputs[0])],
        {"cpp": Kernel(forward, backward)},
        composites,
        linear=True,
    )


_transposed_op = _filter("moving_average", "int window", stock_elsewhere(_transposed_torch), True)
_moving_op = _filter(
    "moving_average",
    "int window",
    stock_elsewhere(_moving_torch) | {"reference": _moving_reference},
)
_exponential_op = _filter(
    "exponential_average", "float alpha, float? beta", stock_elsewhere(_exponential_reference)
)
