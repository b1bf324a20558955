"""Multi-head attention, with dropout on its probabilities."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from tsfast import native
from tsfast.ops.checks import check_input, check_probability
from tsfast.ops.dispatch import is_for_cpp, is_reference
from tsfast.ops.dropout import seed_for, seeded_dropout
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


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    scale: float | None = None,
    p: float = 0.0,
    bias: Tensor | None = None,
) -> Tensor:
    """On [batch, tokens, heads, width]. The default `scale` is a key's width ** -0.5.

    `bias` [batch or 1, heads, queries, keys] is added to the scaled scores.
    """
    for name, x in (("query", query), ("key", key), ("value", value)):
        check_input(x, "batch", "tokens", "heads", "width", name=name)
    check_probability(p)
    (batch, _, heads, width), keys = query.shape, key.shape[1]
    if key.shape != (batch, keys, heads, width) or value.shape[:3] != key.shape[:3]:
        shapes = ", ".join(str(list(x.shape)) for x in (query, key, value))
        raise ValueError(f"the shapes of query, key and value do not fit together: {shapes}")
    inputs = [query, key, value, *seed_for(p, query)]
    if bias is not None:  # Last, and by key first, as the kernel reads it.
        inputs.append(bias.mT.contiguous().expand(batch, heads, keys, query.shape[1]))
    run = _op if is_for_cpp(query, query.numel(), 0 if p else 1 << 12) else _stock
    return like_input(
        run(inputs, width**-0.5 if scale is None else float(scale), float(p))[0], query
    )


def _bias_in(inputs: Sequence[Tensor | None], p: float) -> Tensor | None:
    return inputs[-1] if len(inputs) > 3 + (p > 0) else None


def _stock(inputs: Tensors, scale: float, p: float) -> Tensors:
    if p or is_reference():
        return _reference(inputs, scale, p)
    query, key, value = (x.transpose(1, 2) for x in inputs[:3])
    bias = inputs[3].mT if inputs[3:] else None
    return [F.scaled_dot_product_attention(query, key, value, bias, scale=scale).transpose(1, 2)]


def _reference(inputs: Tensors, scale: float, p: float) -> Tensors:
    query, key, value = (x.transpose(1, 2) for x in inputs[:3])
    scores, bias = scale * (query @ key.mT), _bias_in(inputs, p)
    chances = (scores if bias is None else scores + bias.mT).softmax(3)
    if p:  # The kernel numbers them by key first; the reference has a generator of its own.
        chances = (
            seeded_dropout(chances, inputs[3], p)
            if is_reference()
            else seeded_dropout(chances.mT, inputs[3], p).mT
        )
    return [(chances.to(value.dtype) @ value).transpose(1, 2)]


def _arguments(inputs: Tensors, scale: float, p: float) -> tuple[Any, ...]:
    tensors = (x if x is None else x.contiguous() for x in (*inputs[:3], _bias_in(inputs, p)))
    return *tensors, inputs[3] if p else None, scale, p


def _cpp(inputs: Tensors, outputs: Tensors, *options: float) -> None:
    native.kernels().attend(*_arguments(inputs, *options), outputs[0], torch.get_num_threads())


def _cpp_backward(
    inputs: Tensors, _: Tensors, gradient: Tensor, gradients: Gradients, scale: float, p: float
) -> None:
    buffers = *wanted_or_scratch(gradients[:3], inputs[:3]), _bias_in(gradients, p)
    native.kernels().attend_backward(
        *_arguments(inputs, scale, p), gradient.contiguous(), *buffers, torch.get_num_threads()
    )


_op = Op(
    "attention",
    "float scale, float p",
    lambda inputs, *_: [empty((*inputs[0].shape[:3], inputs[2].shape[3]), inputs[0])],
    kernels={"cpp": Kernel(_cpp, _cpp_backward)},
    composites=stock_elsewhere(_reference),
)
