"""Convolutions with a stride."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from tsfast import native
from tsfast.ops.dispatch import is_for_cpp, is_reference
from tsfast.ops.function import (
    Gradients,
    Kernel,
    Op,
    Tensors,
    empty,
    like_input,
    stock_elsewhere,
    wanted_or_scratch,
)
from tsfast.ops.inception import Layer, inception_conv2d, merge


def strided_depthwise(x: Tensor, weight: Tensor, bias: Any, stride: int) -> Tensor:
    """`conv1d(x, weight, bias, stride, groups=channels)`, without padding."""
    run = _op if is_for_cpp(x, 1, 0) else _reference
    return like_input(run([x, weight], stride)[0] + bias[:, None], x)


def shrinking_inception(x: Tensor, layer: Layer, stride: int) -> Tensor:
    """`inception_conv2d` with a stride along the rows. The fast form drops spare ones."""
    if not is_reference():
        return inception_conv2d(x, *layer)[:, :, ::stride]
    # oneDNN crashes in the backward pass of a strided channels-last convolution (torch 2.16).
    x, pairs = x.contiguous(), zip(*layer, strict=True)
    return torch.stack(
        [F.conv2d(x, w, b, (stride, 1), w.shape[2] // 2) for w, b in pairs], -1
    ).mean(-1)


def growing_inception(x: Tensor, layer: Layer, stride: int, rows: int) -> Tensor:
    """Its transpose, to images of `rows` rows. Weights are [inputs, outputs, size, size]."""
    if is_reference():
        x = x.contiguous()
        spare, pairs = rows - (x.shape[2] - 1) * stride - 1, zip(*layer, strict=True)
        each = [
            F.conv_transpose2d(x, w, b, (stride, 1), w.shape[2] // 2, (spare, 0)) for w, b in pairs
        ]
        return torch.stack(each, -1).mean(-1)
    (weight,), biases = merge(layer)
    spread = x.new_zeros(len(x), rows, x.shape[3], x.shape[1])
    spread[:, ::stride] = x.permute(0, 2, 3, 1)
    return inception_conv2d(spread.permute(0, 3, 1, 2), [weight.transpose(0, 1).flip(2, 3)], biases)


def _reference(inputs: Tensors, stride: int) -> Tensors:
    return [F.conv1d(*inputs, stride=stride, groups=len(inputs[1]))]  # type: ignore[call-overload]


def _allocate(inputs: Tensors, stride: int) -> Tensors:
    x, weight = inputs
    return [empty((*x.shape[:2], (x.shape[2] - weight.shape[2]) // stride + 1), x)]


def _cpp(inputs: Tensors, outputs: Tensors, stride: int) -> None:
    arrays = [t.contiguous() for t in inputs]
    native.kernels().strided_depthwise(*arrays, stride, outputs[0], torch.get_num_threads())


def _cpp_backward(
    inputs: Tensors, _: Tensors, gradient: Tensor, gradients: Gradients, stride: int
) -> None:
    arrays = *(t.contiguous() for t in inputs), stride, gradient.contiguous(), gradients[0]
    (of_weight,) = wanted_or_scratch(gradients[1:], inputs[1:])
    native.kernels().strided_depthwise_backward(*arrays, of_weight, torch.get_num_threads())


_op = Op(
    "strided_depthwise",
    "int stride",
    _allocate,
    kernels={"cpp": Kernel(_cpp, _cpp_backward)},
    composites=stock_elsewhere(_reference),
)
