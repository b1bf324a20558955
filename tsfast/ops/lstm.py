"""A stacked LSTM over whole sequences, from a zero state."""

import torch
from torch import Tensor

from tsfast import native
from tsfast.ops.dropout import draw_seeds, seeded_dropout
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

_TAPE_SAMPLES = 16


def lstm(x: Tensor, weights: Tensors, dropout: float = 0.0) -> Tensor:
    """[batch, time, inputs] to [batch, time, hidden]. `weights` are `nn.LSTM`'s, in its order."""
    shape = (len(weights) // 4,)
    seeds = draw_seeds(shape, x.device) if dropout else x.new_zeros(shape, dtype=torch.int64)
    return like_input(_op([x, seeds, *weights], float(dropout))[0], x)


def _reference(inputs: Tensors, dropout: float) -> Tensors:
    x, seeds, *weights = inputs
    for layer in range(len(seeds)):
        if layer:
            x = seeded_dropout(x.permute(1, 2, 0), seeds[layer - 1], dropout, "torch").permute(
                2, 0, 1
            )
        state, outputs = (x.new_zeros(len(x), weights[1].shape[1]),) * 2, []
        for step in x.unbind(1):
            state = torch.lstm_cell(step, state, *weights[4 * layer : 4 * layer + 4])
            outputs.append(state[0])
        x = torch.stack(outputs, 1)
    return [x]


def _allocate(inputs: Tensors, dropout: float) -> Tensors:
    x, (batch, steps, _), hidden = inputs[0], inputs[0].shape, inputs[3].shape[1]
    samples = (batch + _TAPE_SAMPLES - 1) // _TAPE_SAMPLES * _TAPE_SAMPLES
    return [
        empty((batch, steps, hidden), x),
        empty((samples, len(inputs[1]), steps + 1, 6 * hidden), x),
    ]


def _cpp(inputs: Tensors, outputs: Tensors, dropout: float) -> None:
    x, seeds, *weights = [t.contiguous() for t in inputs]
    native.kernels().lstm(x, seeds, weights, dropout, *outputs, torch.get_num_threads())


def _cpp_backward(
    inputs: Tensors, kept: Tensors, gradient: Tensor, gradients: Gradients, dropout: float
) -> None:
    x, seeds, *weights = [t.contiguous() for t in inputs]
    buffers = (
        gradient.contiguous(),
        kept[0],
        gradients[0],
        wanted_or_scratch(gradients[2:], weights),
    )
    native.kernels().lstm_backward(x, seeds, weights, dropout, *buffers, torch.get_num_threads())


_op = Op(
    "lstm",
    "float dropout",
    _allocate,
    kernels={"cpp": Kernel(_cpp, _cpp_backward)},
    composites=stock_elsewhere(_reference),
    keep=slice(1, None),
)
