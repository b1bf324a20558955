"""Depthwise convolution over time, of one input with one or more kernels in the same launch.

`x` is [batch, channels, time], each kernel is [channels, 1, size], and the results are stacked.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from tsfast.kernels.triton_support import add_parts, launch, pieces, program, splits_for, tile_for

_SAMPLES, _WARPS = 8, 4


def convolve(x: Tensor, weights: list[Tensor], bias: Tensor | None, out: Tensor) -> None:
    _launch(x, weights, bias, out, x.shape, False)


def input_gradient(gradient: Tensor, weights: list[Tensor], out: Tensor) -> None:
    _launch(gradient, weights, None, out, out.shape, True)


def weight_gradient(x: Tensor, gradient: Tensor, out: Tensor) -> None:
    (batch, channels, length), size = x.shape, out.shape[2]
    steps, taps = tile_for(length, 32), min(1 << (size - 1).bit_length(), 64)
    programs = channels * pieces(size, taps)
    splits = splits_for(programs, pieces(batch, 8))
    parts = x.new_empty((splits, *out.shape), dtype=torch.float32)
    sizes = batch, channels, length, size, splits
    launch(_correlate, programs * splits, x, gradient, parts, *sizes, taps, steps)
    add_parts((parts,), (out,))


def _launch(
    x: Tensor,
    weights: list[Tensor],
    bias: Tensor | None,
    out: Tensor,
    shape: torch.Size,
    backward: bool,
) -> None:
    (batch, channels, length), sizes = shape, tuple(weight.shape[2] for weight in weights)
    tile = _SAMPLES if batch > 2 else 1, tile_for(length, 32 * _WARPS)
    programs = channels * pieces(batch, tile[0]) * pieces(length, tile[1])
    arguments = x, tuple(weights), sizes, bias, out, *shape, backward, *tile
    launch(_convolve, programs, *arguments, warps=_WARPS)


@triton.jit(do_not_specialize=["batch", "length"])
def _convolve(
    x: tl.tensor,
    weights: tl.tensor,
    SIZES: tl.constexpr,
    bias: tl.tensor,
    out: tl.tensor,
    batch: tl.tensor,
    channels: tl.tensor,
    length: tl.tensor,
    BACKWARD: tl.constexpr,
    SAMPLES: tl.constexpr,
    STEPS: tl.constexpr,
) -> None:
    """Forward, each kernel gives a result of its own. Backward, their gradients are summed.

    A program has one channel, so a thread's samples share each tap and its mask.
    """
    along = tl.cdiv(length, STEPS)
    t = (tl.program_id(0) % along * STEPS + tl.arange(0, STEPS))[None, :]
    channel, first = program() // along % channels, program() // along // channels * SAMPLES
    sample = first + tl.arange(0, SAMPLES)[:, None]
    at = (tl.minimum(sample, batch - 1) * channels + channel) * length + t
    inside, total = (sample < batch) & (t < length), tl.zeros((SAMPLES, STEPS), tl.float32)
    if bias is not None:
        total += tl.load(bias + channel).to(tl.float32)
    for i in tl.static_range(len(weights)):
        stacked = at + tl.full((), i, tl.int64) * batch * channels * length
        source = x + (stacked if BACKWARD else at)
        for tap in tl.range(SIZES[i], loop_unroll_factor=4):
            shift = (SIZES[i] - 1) // 2 - tap if BACKWARD else tap - (SIZES[i] - 1) // 2
            value = tl.load(source + shift, (t + shift >= 0) & (t + shift < length), 0.0)
            weight = tl.load(weights[i] + channel * SIZES[i] + tap)
            total += value.to(tl.float32) * weight.to(tl.float32)
        if not BACKWARD:
            tl.store(out + stacked, total, inside)
            total = tl.zeros((SAMPLES, STEPS), tl.float32)
    if BACKWARD:
        tl.store(out + at, total, inside)


@triton.jit(do_not_specialize=["batch", "length", "splits"])
def _correlate(
    x: tl.tensor,
    gradient: tl.tensor,
    parts: tl.tensor,
    batch: tl.tensor,
    channels: tl.tensor,
    length: tl.tensor,
    size: tl.tensor,
    splits: tl.tensor,
    TAPS: tl.constexpr,
    STEPS: tl.constexpr,
) -> None:
    tiles = tl.cdiv(size, TAPS)
    tap, slot = tl.program_id(0) % tiles * TAPS + tl.arange(0, TAPS), program() // tiles
    shift, total = (tap - (size - 1) // 2)[:, None], tl.zeros((TAPS, STEPS), tl.float32)
    for first in range(0, length, STEPS):
        t = (first + tl.arange(0, STEPS))[None, :]
        known = (t < length) & (t + shift >= 0) & (t + shift < length)
        for sample in range(slot // channels, batch, splits):
            row = (sample * channels + slot % channels) * length
            value = tl.load(x + row + (t + shift), known, 0.0).to(tl.float32)
            total += value * tl.load(gradient + row + t, t < length, 0.0).to(tl.float32)
    tl.store(parts + slot * size + tap, tl.sum(total, 1), tap < size)
