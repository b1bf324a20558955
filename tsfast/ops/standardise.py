"""Standardising each channel of each window over time, with the statistics as constants."""

import torch
from torch import Tensor

from tsfast import native
from tsfast.ops.function import Gradients, Kernel, Op, Tensors, at_least_float32, stock_elsewhere


def standardise_channels(x: Tensor, eps: float) -> Tensors:
    """For `x` [batch, time, channels]: the result with time last, its means and its deviations.

    The statistics are [batch, 1, channels]. Everything is in at least float32.
    """
    return _op([x], eps)


def _reference(inputs: Tensors, eps: float) -> Tensors:
    x = at_least_float32(inputs[0])
    mean = x.detach().mean(1, keepdim=True)
    centred = x - mean
    # The clamp is for ONNX, whose optimiser takes a tiny eps for zero.
    deviation = (centred.detach().square().mean(1, keepdim=True) + eps).clamp(min=eps).sqrt()
    return [(centred / deviation).transpose(1, 2), mean, deviation]


def _allocate(inputs: Tensors, eps: float) -> Tensors:
    x = inputs[0]
    batch, length, channels = x.shape
    dtype = torch.float64 if x.dtype is torch.float64 else torch.float32
    mean = x.new_empty((batch, 1, channels), dtype=dtype)
    return [mean.new_empty((batch, channels, length)), mean, torch.empty_like(mean)]


def _cpp(inputs: Tensors, outputs: Tensors, eps: float) -> None:
    native.kernels().standardise(inputs[0].contiguous(), eps, *outputs, torch.get_num_threads())


def _cpp_backward(_: Tensors, kept: Tensors, gradient: Tensor, into: Gradients, eps: float) -> None:
    torch.div(gradient.transpose(1, 2), kept[0], out=into[0])


_op = Op(
    "standardise",
    "float eps",
    _allocate,
    kernels={"cpp": Kernel(_cpp, _cpp_backward)},
    composites=stock_elsewhere(_reference),
    keep=slice(2, None),
)
