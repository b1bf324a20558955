"""A linear layer. Stock torch's products use half the vector width on AMD's AVX-512."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from tsfast import native
from tsfast.ops.dispatch import is_for_cpp, is_reference
from tsfast.ops.folding import transposed
from tsfast.ops.function import Gradients, Kernel, Op, Tensors, empty, like_input, stock_elsewhere

_FEWEST_PRODUCTS = 1 << 22
_TWICE_AS_WIDE = "avx512" in native.instruction_sets()


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As `torch.nn.functional.linear`."""
    outputs, inputs = weight.shape
    if x.dim() == 3 and not x.is_contiguous():
        x = transposed(x.mT)
    # Reading a weight or writing an output takes as long as this many products do.
    work = (x.numel() + 16 * inputs) * outputs * (1 + 32 // inputs)
    if not (_TWICE_AS_WIDE or torch.compiler.is_compiling() or 8 * x.numel() <= inputs * inputs):
        work = 0  # At equal widths the kernel wins only where the rows are few and long.
    fits = x.dtype is weight.dtype and x.shape[-1] == inputs
    if not (fits and is_for_cpp(x, work, _FEWEST_PRODUCTS)):
        return F.linear(x, weight, bias)
    return like_input(_op([x, weight] if bias is None else [x, weight, bias])[0], x)


def as_one_map(affine: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """`affine(x)`, for a chain of affine maps of the last axis. Many rows get their product."""
    width = x.shape[-1]
    if is_reference() or torch.compiler.is_compiling() or x.numel() <= 2 * width * width:
        return affine(x)
    images = affine(F.pad(torch.eye(width, dtype=x.dtype, device=x.device), (0, 0, 1, 0)))
    return linear(x, (images[1:] - images[0]).T, images[0])


def _reference(inputs: Tensors) -> Tensors:
    return [F.linear(*inputs)]


def as_rows(x: Tensor | None) -> Tensor | None:
    return None if x is None else x.contiguous().view(-1, x.shape[-1])


def _cpp(inputs: Tensors, outputs: Tensors) -> None:
    x, weight, *bias = inputs
    arrays = as_rows(x), weight.contiguous(), bias[0].contiguous() if bias else None
    native.kernels().linear(*arrays, as_rows(outputs[0]), torch.get_num_threads())


def _cpp_backward(inputs: Tensors, _: Tensors, gradient: Tensor, gradients: Gradients) -> None:
    of_x, of_weight, of_bias = [*gradients, None][:3]
    arrays = as_rows(inputs[0]), inputs[1].contiguous(), as_rows(gradient), as_rows(of_x)
    native.kernels().linear_backward(*arrays, of_weight, of_bias, torch.get_num_threads())


_op = Op(
    "linear",
    "",
    lambda inputs: [empty((*inputs[0].shape[:-1], inputs[1].shape[0]), inputs[0])],
    kernels={"cpp": Kernel(_cpp, _cpp_backward)},
    composites=stock_elsewhere(_reference),
)
