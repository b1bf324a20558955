"""A series as an image with one period per row, and back."""

import torch
from torch import Tensor
from torch.nn import functional as F

from tsfast import native
from tsfast.ops.checks import as_count, check_input
from tsfast.ops.dispatch import is_for_cpp, is_small
from tsfast.ops.function import Gradients, Kernel, Op, Tensors, empty, stock_elsewhere


def fold(x: Tensor, period: int) -> Tensor:
    """[batch, time, channels] to [batch, channels, ceil(time / period), period], zero-padded."""
    check_input(x, "batch", "time", "channels")
    batch, length, channels = x.shape
    period = as_count(period, "period")
    rows = (length + period - 1) // period
    return _resized(x, channels, rows * period).view(batch, channels, rows, period).to(x.dtype)


def unfold(y: Tensor, length: int) -> Tensor:
    """The inverse of `fold`: each image's first `length` cells, as [batch, length, channels]."""
    check_input(y, "batch", "channels", "rows", "period", name="y")
    length = as_count(length, "length")
    _, channels, rows, period = y.shape
    if length > rows * period:
        raise ValueError(f"an image of {rows} x {period} cells cannot hold {length} steps")
    return _resized(y.flatten(2), length, channels).to(y.dtype)


def transposed(x: Tensor) -> Tensor:
    """`x.mT` for a layer that will read it in order: where that is faster, as a copy."""
    if not is_for_cpp(x, x.numel(), 1 << 15) or not x.is_contiguous():
        return x.mT
    return _op([x], x.shape[2], x.shape[1])[0].to(x.dtype)


def _resized(x: Tensor, rows: int, columns: int) -> Tensor:
    """A call into Python for the backward pass costs as much as a sizeable copy."""
    stock = x.requires_grad and is_small(x, 1 << 17)
    return (_reference if stock else _op)([x], rows, columns)[0]


# All are one op, a transposition that pads or crops, which is also its own backward pass.
def _reference(inputs: Tensors, rows: int, columns: int) -> Tensors:
    x = inputs[0].transpose(1, 2)
    return [F.pad(x, (0, columns - x.shape[2], 0, rows - x.shape[1])).contiguous()]


def _allocate(inputs: Tensors, rows: int, columns: int) -> Tensors:
    return [empty((inputs[0].shape[0], rows, columns), inputs[0])]


def transpose_cpp(x: Tensor, out: Tensor) -> None:
    native.kernels().transpose_resize(x.contiguous(), out, torch.get_num_threads())


def _cpp(inputs: Tensors, outputs: Tensors, *_: int) -> None:
    transpose_cpp(inputs[0], outputs[0])


def _cpp_backward(
    _: Tensors, __: Tensors, gradient: Tensor, gradients: Gradients, *___: int
) -> None:
    assert gradients[0] is not None
    transpose_cpp(gradient, gradients[0])


_op = Op(
    "transpose_resize",
    "SymInt rows, SymInt columns",
    _allocate,
    kernels={"cpp": Kernel(_cpp, _cpp_backward)},
    # torch's own copy is faster than a Numba loop.
    composites=stock_elsewhere(_reference),
    linear=True,
)
