"""A linear map of each patch of a series, with the BatchNorm that follows it."""

import torch
from torch import Tensor
from torch.nn import functional as F

from tsfast import native
from tsfast.ops import batch_norm
from tsfast.ops.function import (
    Gradients,
    Kernel,
    Op,
    Tensors,
    empty,
    like_input,
    wanted_or_scratch,
)


def embed_patches(
    x: Tensor, weight: Tensor, bias: Tensor, stride: int, norm: Tensors, eps: float
) -> tuple[Tensor, Tensor | None]:
    """`x` [batch, variables, time] as [batch, variables, width, time // stride].

    Also gives the batch statistics of `norm`, if it takes any.
    `weight` is [width, patch] or [width, 1, patch]. Patches past the end repeat the last value.
    """
    if batch_norm.uses_batch(norm):
        batch_norm.check_enough_values(x.shape[0] * x.shape[1] * (x.shape[2] // stride))
    outputs = _op([x, weight, bias, *norm], stride, eps)
    return like_input(outputs[0], x), outputs[1] if batch_norm.uses_batch(norm) else None


def repeat_last(x: Tensor, count: int) -> Tensor:
    return torch.cat([x, x[:, :, -1:].expand(-1, -1, count)], 2)


def _normalised(tokens: Tensor, x: Tensor, norm: Tensors, eps: float) -> Tensors:
    tokens, statistics = batch_norm.normalise(tokens, norm, eps)
    return [tokens.unflatten(0, x.shape[:2]), statistics]


def _reference(inputs: Tensors, stride: int, eps: float) -> Tensors:
    x, weight, bias, *norm = inputs
    weight = weight.flatten(1)[:, None]
    rows = repeat_last(x, weight.shape[2] - stride).flatten(0, 1)[:, None]
    return _normalised(F.conv1d(rows, weight, bias, stride), x, norm, eps)


def _torch(inputs: Tensors, stride: int, eps: float) -> Tensors:
    x, weight, bias, *norm = inputs
    weight = weight.flatten(1)
    if not batch_norm.uses_batch(norm):
        (weight, bias), norm = batch_norm.fold(weight, bias, norm, eps), []
    rows = repeat_last(x, weight.shape[1] - stride).flatten(0, 1)
    patches = rows.unfold(1, weight.shape[1], stride).transpose(1, 2)
    tokens = torch.baddbmm(bias[:, None], weight.expand(len(patches), -1, -1), patches)
    return _normalised(tokens, x, norm, eps)


def _allocate(inputs: Tensors, stride: int, eps: float) -> Tensors:
    """The tokens; with batch statistics also those, and the patches' moments."""
    x, weight = inputs[:2]
    batch, variables, length = x.shape
    width, patch = weight.shape[0], weight.shape[-1]
    tokens = empty((batch, variables, width, length // stride), x)
    if not batch_norm.uses_batch(inputs[3:]):
        return [tokens]
    statistics = x.new_zeros((2, width), dtype=torch.promote_types(x.dtype, torch.float32))
    return [tokens, statistics, x.new_empty((patch + 1, patch), dtype=torch.float64)]


def _cpp(inputs: Tensors, outputs: Tensors, stride: int, eps: float) -> None:
    x, *arrays = [t.contiguous() for t in inputs]
    buffers = [*outputs, None, None][:3]
    native.kernels().embed_patches(x, arrays, stride, eps, *buffers, torch.get_num_threads())


def _cpp_backward(
    inputs: Tensors, kept: Tensors, gradient: Tensor, gradients: Gradients, stride: int, eps: float
) -> None:
    x, *arrays = [t.contiguous() for t in inputs]
    given = x, arrays, stride, eps, kept[0] if kept else None, gradient.contiguous()
    buffers = gradients[0], wanted_or_scratch(gradients[1:], arrays)
    native.kernels().embed_patches_backward(*given, *buffers, torch.get_num_threads())


_op = Op(
    "embed_patches",
    "int stride, float eps",
    _allocate,
    kernels={"cpp": Kernel(_cpp, _cpp_backward)},
    composites=dict.fromkeys(("triton", "numba", "torch"), _torch) | {"reference": _reference},
    keep=slice(2, None),
)
