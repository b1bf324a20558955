"""A linear layer with many inputs and few outputs, as in a head that flattens its features."""

import torch
from torch import Tensor
from torch.nn import functional as F

from tsfast import native
from tsfast.ops.function import Gradients, Kernel, Op, Tensors, like_input


def wide_linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`linear` for `x` [rows, inputs]."""
    return like_input(_op([x, weight, bias])[0], x)


def _reference(inputs: Tensors) -> Tensors:
    return [F.linear(*inputs)]


def _cpp(inputs: Tensors, outputs: Tensors) -> None:
    native.kernels().linear(*[t.contiguous() for t in inputs], outputs[0], torch.get_num_threads())


def _cpp_backward(inputs: Tensors, _: Tensors, gradient: Tensor, gradients: Gradients) -> None:
    arrays = [t.contiguous() for t in (*inputs[:2], gradient)]
    native.kernels().linear_backward(*arrays, *gradients[:2], torch.get_num_threads())
    if gradients[2] is not None:
        torch.sum(gradient, 0, out=gradients[2])


_op = Op(
    "wide_linear",
    "",
    lambda inputs: [inputs[0].new_empty((inputs[0].shape[0], inputs[1].shape[0]))],
    kernels={"cpp": Kernel(_cpp, _cpp_backward)},
    composites=dict.fromkeys(("triton", "numba", "torch", "reference"), _reference),
)
