"""GELU or ReLU, and the dropout after it."""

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
)


def activate(x: Tensor, relu: bool = False, p: float = 0.0) -> Tensor:
    inputs = [x, *seed_for(p, x)]
    run = _op if is_for_cpp(x, x.numel(), 0 if p else 1 << 15) else _reference
    return like_input(run(inputs, relu, float(p))[0], x)


def _reference(inputs: Tensors, relu: bool, p: float) -> Tensors:
    y = inputs[0].relu() if relu else F.gelu(inputs[0])
    return [seeded_dropout(y, inputs[1], p) if p else y]


def _launch(inputs: Tensors, gradient: Tensor | None, out: Tensor, relu: bool, p: float) -> None:
    x, seed = inputs[0].contiguous().view(-1), inputs[1] if p else None
    native.kernels().activate(x, seed, relu, p, gradient, out.view(-1), torch.get_num_threads())


def _cpp_backward(
    inputs: Tensors, _: Tensors, gradient: Tensor, gradients: Gradients, relu: bool, p: float
) -> None:
    assert gradients[0] is not None
    _launch(inputs, gradient.contiguous().view(-1), gradients[0], relu, p)


_op = Op(
    "activate",
    "bool relu, float p",
    lambda inputs, *_: [empty_like(inputs[0])],
    kernels={
        "cpp": Kernel(
            lambda inputs, outputs, *options: _launch(inputs, None, outputs[0], *options),
            _cpp_backward,
        )
    },
    composites=stock_elsewhere(_reference),
)
