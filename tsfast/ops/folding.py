"""A series as an image with one period per row, and back."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from tsfast import native
from tsfast.ops.checks import as_count, check_input
from tsfast.ops.dispatch import numba_kernels
from tsfast.ops.function import Gradients, Kernel, Op, Tensors


def fold(x: Tensor, period: int) -> Tensor:
    """[batch, time, channels] to [batch, channels, ceil(time / period), period], zero-padded."""
    check_input(x, "batch", "time", "channels")
    batch, length, channels = x.shape
    period = as_count(period, "period")
    rows = (length + period - 1) // period
    return _op([x], channels, rows * period)[0].view(batch, channels, rows, period).to(x.dtype)


def unfold(y: Tensor, length: int) -> Tensor:
    """The inverse of `fold`: each image's first `length` cells, as [batch, length, channels]."""
    check_input(y, "batch", "channels", "rows", "period", name="y")
    length = as_count(length, "length")
    _, channels, rows, period = y.shape
    if length > rows * period:
        raise ValueError(f"an image of {rows} x {period} cells cannot hold {length} steps")
    return _op([y.flatten(2)], length, channels)[0].to(y.dtype)


# Both are one op, a transposition that pads or crops, which is also its own backward pass.
def _reference(inputs: Tensors, rows: int, columns: int) -> Tensors:
    x = inputs[0].transpose(1, 2)
    return [F.pad(x, (0, columns - x.shape[2], 0, rows - x.shape[1])).contiguous()]


def _allocate(inputs: Tensors, rows: int, columns: int) -> Tensors:
    return [inputs[0].new_empty((inputs[0].shape[0], rows, columns))]


def transpose_cpp(x: Tensor, out: Tensor) -> None:
    native.kernels().transpose_resize(x.contiguous(), out, torch.get_num_threads())


def _transpose_numba(x: Tensor, out: Tensor) -> None:
    numba_kernels("folding").transpose_resize(x.contiguous(), out)


def _kernel(transpose: Callable[..., None]) -> Kernel:
    def forward(inputs: Tensors, outputs: Tensors, *_: int) -> None:
        transpose(inputs[0], outputs[0])

    def backward(
        _: Tensors, __: Tensors, gradient: Tensor, gradients: Gradients, *___: int
    ) -> None:
        transpose(gradient, gradients[0])

    return Kernel(forward, backward)


_op = Op(
    "transpose_resize",
    "SymInt rows, SymInt columns",
    _allocate,
    kernels={"cpp": _kernel(transpose_cpp), "numba": _kernel(_transpose_numba)},
    composites={"torch": _reference, "reference": _reference},
)
