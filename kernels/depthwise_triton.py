"""Depthwise convolution over time, of one input with one or more kernels in the same launch.

`x` is [batch, channels, time], each kernel is [channels, 1, size], and the results are stacked.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from tsfast.kernels.triton_support import launch, program, splits_for

_ROWS = tl.constexpr(16)
_STEPS = tl.constexpr(32)
_TAPS = tl.constexpr(16)
_TERMS = tl.constexpr(128)


def convolve(x: Tensor, weights: list[Tensor], bias: Tensor | None, out: Tensor) -> None:
    _launch(x, weights, bias, out, x.shape, False)


def input_gradient(gradient: Tensor, weights: list[Tensor], out: Tensor) -> None:
    _launch(gradient, weights, None, out, out.shape, True)


def weight_gradient(x: Tensor, gradient: Tensor, out: Tensor) -> None:
    (batch, channels, length), size = x.shape, out.shape[2]
    programs = channels * triton.cdiv(size, _TAPS.value)
    splits = splits_for(programs, triton.cdiv(batch * length, 8 * _TERMS.value))
    parts = x.new_empty((splits, *out.shape), dtype=torch.float32)
    launch(
        _correlate,
        programs * splits,
        x,
        gradient,
        parts,
        batch * length,
        channels,
        length,
        size,
        splits,
    )
    out.copy_(parts.sum(0))


def _launch(
    x: Tensor,
    weights: list[Tensor],
    bias: Tensor | None,
    out: Tensor,
    shape: torch.Size,
    backward: bool,
) -> None:
    rows, sizes = shape[0] * shape[1], tuple(weight.shape[2] for weight in weights)
    programs = triton.cdiv(rows, _ROWS.value) * triton.cdiv(shape[2], _STEPS.value)
    launch(_convolve, programs, x, tuple(weights), sizes, bias, out, rows, *shape[1:], backward)


@triton.jit
def _convolve(
    x: tl.tensor,
    weights: tl.tensor,
    sizes: tl.tensor,
    bias: tl.tensor,
    out: tl.tensor,
    rows: tl.tensor,
    channels: tl.tensor,
    length: tl.tensor,
    BACKWARD: tl.constexpr,
) -> None:
    """Forward, each kernel gives a result of its own. Backward, their gradients are summed."""
    along = tl.cdiv(length, _STEPS)
    row = (program() // along * _ROWS + tl.arange(0, _ROWS))[:, None]
    t = (program() % along * _STEPS + tl.arange(0, _STEPS))[None, :]
    channel, inside = row % channels, (row < rows) & (t < length)
    total = tl.zeros((_ROWS, _STEPS), tl.float32)
    if bias is not None:
        total += tl.load(bias + channel).to(tl.float32)
    for i in tl.static_range(len(weights)):
        stacked = (row + tl.full((), i, tl.int64) * rows) * length
        for tap in range(sizes[i]):
            shift = tap - (sizes[i] - 1) // 2
            source = t - shift if BACKWARD else t + shift
            known = (row < rows) & (source >= 0) & (source < length)
            value = tl.load(x + (stacked if BACKWARD else row * length) + source, known, 0.0)
            weight = tl.load(weights[i] + channel * sizes[i] + tap)
            total += value.to(tl.float32) * weight.to(tl.float32)
        if not BACKWARD:
            tl.store(out + stacked + t, total, inside)
            total = tl.zeros((_ROWS, _STEPS), tl.float32)
    if BACKWARD:
        tl.store(out + row * length + t, total, inside)


@triton.jit
def _correlate(
    x: tl.tensor,
    gradient: tl.tensor,
    parts: tl.tensor,
    terms: tl.tensor,
    channels: tl.tensor,
    length: tl.tensor,
    size: tl.tensor,
    splits: tl.tensor,
) -> None:
    tiles = tl.cdiv(size, _TAPS)
    tap, slot = program() % tiles * _TAPS + tl.arange(0, _TAPS), program() // tiles
    channel, split = slot % channels, slot // channels
    shift, end = (tap - (size - 1) // 2)[:, None], (split + 1) * terms // splits
    total = tl.zeros((_TAPS, _TERMS), tl.float32)
    for first in range(split * terms // splits, end, _TERMS):
        term = (first + tl.arange(0, _TERMS))[None, :]
        t = term % length
        at = (term // length * channels + channel) * length + t
        value = tl.load(x + at + shift, (term < end) & (t + shift >= 0) & (t + shift < length), 0.0)
        total += value.to(tl.float32) * tl.load(gradient + at, term < end, 0.0).to(tl.float32)
    tl.store(parts + slot * size + tap, tl.sum(total, 1), tap < size)
