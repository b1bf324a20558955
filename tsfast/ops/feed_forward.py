"""ModernTCN's grouped feed-forward: linear, dropout, GELU, linear, dropout."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from tsfast.native.backends import triton_kernels
from tsfast.ops.dropout import scale, seeded_dropout, threshold
from tsfast.ops.function import Gradients, Kernel, Op, Tensors, wanted_or_scratch

Linear = Callable[[Tensor, Tensor, Tensor], Tensor]

_WIDEST_FUSED = 128  # A group's channels must fit in one tile.


def grouped_conv(y: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """On [batch, groups, channels, tokens]."""
    groups = y.shape[1]
    return F.conv1d(y.flatten(1, 2), weight, bias, groups=groups).unflatten(1, (groups, -1))


def grouped_product(y: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """On [groups, channels, columns]: with the batch's tokens as columns it is one product."""
    groups, width, _ = y.shape
    return torch.baddbmm(bias.view(groups, -1, 1), weight.reshape(groups, -1, width), y)


def layer_by_layer(
    x: Tensor,
    layer: Tensors,
    linear: Linear,
    seeds: Tensor | None,
    chances: list[float],
    backend: str,
) -> Tensor:
    """`layer` is the first weight and bias, then the second. Each dropout has its own seed."""

    def drop(y: Tensor, i: int) -> Tensor:
        return y if seeds is None else seeded_dropout(y, seeds[i], chances[i], backend)

    return drop(linear(F.gelu(drop(linear(x, *layer[:2]), 0)), *layer[2:]), 1)


def fused(
    x: Tensor, layer: Tensors, axis: int, seeds: Tensor | None, chances: list[float]
) -> Tensor:
    """On the `triton` back end, mixing `axis` of `x` [batch, variables, features, tokens]."""
    inputs = [x, *layer] if seeds is None else [x, *layer, seeds]
    if x.shape[axis] > _WIDEST_FUSED:
        return _products(inputs, axis, chances, "triton")[0]
    return _op(inputs, axis, chances, backend="triton")[0]


def _products(inputs: Tensors, axis: int, chances: list[float], backend: str = "torch") -> Tensors:
    x, seeds = inputs[0], inputs[5] if len(inputs) > 5 else None
    columns = x.permute(3 - axis, axis, 0, 3).flatten(2)
    y = layer_by_layer(columns, inputs[1:5], grouped_product, seeds, chances, backend)
    return [y.unflatten(2, (x.shape[0], x.shape[3])).movedim((0, 1, 2), (3 - axis, axis, 0))]


def _arguments(inputs: Tensors, axis: int, chances: list[float]) -> tuple[Any, ...]:
    x, *rest = [t.contiguous() for t in inputs]
    rules = [value for p in chances for value in (threshold(p), scale(p))]
    return x, rest[:4], axis, (rest[4], *rules) if len(rest) > 4 else None


def _triton(inputs: Tensors, outputs: Tensors, *options: Any) -> None:
    triton_kernels("feed_forward").feed_forward(*_arguments(inputs, *options), outputs[0])


def _triton_backward(
    inputs: Tensors, _: Tensors, gradient: Tensor, gradients: Gradients, *options: Any
) -> None:
    buffers = gradient.contiguous(), wanted_or_scratch(gradients[:5], inputs[:5])
    triton_kernels("feed_forward").feed_forward_backward(*_arguments(inputs, *options), *buffers)


_op = Op(
    "feed_forward",
    "int axis, float[] chances",
    lambda inputs, *_: [inputs[0].new_empty(inputs[0].shape)],
    kernels={"triton": Kernel(_triton, _triton_backward, autocasts=True)},
    composites={"torch": _products},
)
