"""LayerNorm over the last axis, with the residual connection and dropout that precede it."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from tsfast import native
from tsfast.ops.dispatch import is_for_cpp
from tsfast.ops.dropout import seed_for, seeded_dropout
from tsfast.ops.function import (
    Gradients,
    Kernel,
    Op,
    Tensors,
    empty_like,
    like_input,
    stock_elsewhere,
    wanted_or_scratch,
)
from tsfast.ops.linear import as_rows


def layer_norm(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    eps: float,
    branch: Tensor | None = None,
    p: float = 0.0,
) -> Tensor:
    """Of `x + dropout(branch, p)`, where the two have one shape."""
    inputs = [x, weight, bias] + ([] if branch is None else [branch, *seed_for(p, x)])
    run = _op if is_for_cpp(x, x.numel(), 0 if p else 1 << 16) else _reference
    return like_input(run(inputs, eps, float(p))[0], x)


def _reference(inputs: Tensors, eps: float, p: float) -> Tensors:
    x, weight, bias, *rest = inputs
    if rest:
        x = x + (seeded_dropout(rest[0], rest[1], p) if p else rest[0])
    return [F.layer_norm(x, weight.shape, weight, bias, eps)]


def _arguments(inputs: Tensors, eps: float, p: float) -> tuple[Any, ...]:
    branch, seed = [*inputs[3:], None, None][:2]
    return as_rows(inputs[0]), as_rows(branch), seed, p, inputs[1].contiguous(), eps


def _cpp(inputs: Tensors, outputs: Tensors, *options: float) -> None:
    rest = inputs[2].contiguous(), as_rows(outputs[0]), torch.get_num_threads()
    native.kernels().layer_norm(*_arguments(inputs, *options), *rest)


def _cpp_backward(
    inputs: Tensors, _: Tensors, gradient: Tensor, gradients: Gradients, *options: float
) -> None:
    of_x, of_weight, of_bias = wanted_or_scratch(gradients[:3], inputs[:3])
    buffers = as_rows(gradient), as_rows(of_x), of_weight, of_bias, as_rows([*gradients, None][3])
    native.kernels().layer_norm_backward(
        *_arguments(inputs, *options), *buffers, torch.get_num_threads()
    )


_op = Op(
    "layer_norm",
    "float eps, float p",
    lambda inputs, *_: [empty_like(inputs[0])],
    kernels={"cpp": Kernel(_cpp, _cpp_backward)},
    composites=stock_elsewhere(_reference),
)
