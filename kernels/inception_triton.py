"""The Inception convolution and the TimesBlock, around the kernels in folded_triton.py."""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from tsfast.kernels import folded_triton as folded
from tsfast.kernels.taps_triton import Layer, Merged, distribute, merge
from tsfast.kernels.triton_support import (
    dot_precision,
    launch,
    pieces,
    program,
    splits_for,
    tile_for,
)

_BLOCK = tl.constexpr(1024)
_MOST_STEPS = 2**28


class Items(NamedTuple):
    periods: Tensor | int
    """[batch, branches]"""
    shares: Tensor | None
    number: int
    length: int
    room: int
    """For the cells of one image."""
    branches: int


class Tile(NamedTuple):
    cells: int
    width: int
    """In output channels."""
    depth: int
    """Along a row's run of taps and input channels."""
    warps: int
    stages: int


def convolution_tile(outputs: int, x: Tensor) -> Tile:
    return Tile(64, tile_for(outputs, 64), 128 // x.element_size(), 4, 4)


def correlation_tile(outputs: int) -> Tile:
    return Tile(32, tile_for(outputs, 64), 64, 4, 2)


def convolve(x: Tensor, layer: Layer, out: Tensor) -> None:
    """`x` and `out` are [batch, height, width, channels]."""
    _convolve(x, merge(layer, x), _one_item_each(x), False, out)


def convolve_backward(
    x: Tensor, layer: Layer, gradient: Tensor, of_x: Tensor, of_layer: Layer | None
) -> None:
    items, transposed = _one_item_each(x), merge(layer, x, True)
    _convolve(gradient, transposed, items, False, of_x)
    if of_layer is not None:
        of_bias = gradient.sum((0, 1, 2), dtype=torch.float32)
        distribute(_correlate(x, gradient, items, transposed), of_bias, of_layer)


def mix_periods(
    x: Tensor,
    periods: Tensor,
    amplitudes: Tensor,
    negligible: float,
    first: Layer,
    second: Layer,
    out: Tensor,
) -> None:
    items, inner = _items(x, periods, amplitudes, negligible), merge(first, x)
    hidden = x.new_empty((items.number, items.room, inner.taps.shape[1]))
    _convolve(x, inner, items, True, hidden)
    _mix(hidden, merge(second, x), items, x, out)


def mix_periods_backward(
    x: Tensor,
    periods: Tensor,
    amplitudes: Tensor,
    negligible: float,
    first: Layer,
    second: Layer,
    gradient: Tensor,
    of_x: Tensor,
    of_amplitudes: Tensor,
    of_first: Layer | None,
    of_second: Layer | None,
) -> None:
    """Recomputes the hidden layer, so that only the block's input is kept between the passes."""
    items = _items(x, periods, amplitudes, negligible)
    inner, outer = merge(first, x), merge(second, x, True)
    hidden = x.new_empty((items.number, items.room, inner.taps.shape[1]))
    before, of_out = torch.zeros_like(hidden), gradient.to(x.dtype)
    _convolve(x, inner, items, True, hidden, before)
    if of_second is not None:
        # Shifting the gradient by a tap is shifting the hidden layer by the opposite one.
        distribute(_correlate(of_out, hidden, items, outer), gradient.sum((0, 1)), of_second, True)
    del hidden
    tile = convolution_tile(before.shape[2], x)
    shape = pieces(items.room, tile.cells), items.number, pieces(before.shape[2], tile.width)
    scores = amplitudes.new_zeros(shape)
    _convolve(of_out, outer, items, True, None, before, scores)
    _mix(before, merge(first, x, True), items, of_out, of_x)
    if of_first is not None:
        of_bias = before.sum((0, 1), dtype=torch.float32)
        distribute(_correlate(x, before, items, inner), of_bias, of_first)
    arguments = periods, amplitudes, scores.sum((0, 2)), of_amplitudes, items.branches
    launch(_shares_backward, len(x), *arguments, tile_for(items.branches))


def _one_item_each(x: Tensor) -> Items:
    batch, height, width, _ = x.shape
    return Items(width, None, batch, height * width, height * width, 1)


def _items(x: Tensor, periods: Tensor, amplitudes: Tensor, negligible: float) -> Items:
    """A period is at most the length, so padding to whole rows less than doubles it."""
    shares, (batch, branches) = torch.empty_like(amplitudes), periods.shape
    launch(_shares, batch, periods, amplitudes, shares, branches, negligible, tile_for(branches))
    return Items(periods, shares, batch * branches, x.shape[1], 2 * x.shape[1], branches)


def _convolve(
    source: Tensor,
    layer: Merged,
    items: Items,
    to_image: bool,
    out: Tensor | None,
    before: Tensor | None = None,
    scores: Tensor | None = None,
) -> None:
    if items.length > _MOST_STEPS:
        raise ValueError(
            f"the triton back end takes up to {_MOST_STEPS:,} steps or cells in one sample, "
            f"not {items.length:,}; use the torch one"
        )
    height, outputs, width, inputs = layer.taps.shape
    tile = convolution_tile(outputs, source)
    programs = items.number * pieces(items.room, tile.cells) * pieces(outputs, tile.width)
    arguments = source, *layer, out, before, scores, *items, to_image
    constants = height // 2, width // 2, inputs, outputs, *tile[:3], dot_precision(source)
    launch(folded.convolve, programs, *arguments, *constants, warps=tile.warps, stages=tile.stages)


def _mix(images: Tensor, layer: Merged, items: Items, residual: Tensor, out: Tensor) -> None:
    """Each item has its own programs, so their results are added afterwards."""
    _, length, channels = out.shape
    parts = out.new_empty((items.number, length, channels), dtype=torch.float32)
    _convolve(images, Merged(layer.taps, None), items, False, parts)
    arguments = parts, items.shares, layer.bias, residual, out, length * channels
    programs = len(out) * pieces(length * channels, _BLOCK.value)
    launch(_add_branches, programs, *arguments, items.branches, channels)


def _correlate(series: Tensor, images: Tensor, items: Items, like: Merged) -> Tensor:
    """[split, height, the images' channels, width, the series' channels], for `like`'s size."""
    (height, _, width, _), inputs, outputs = like.taps.shape, series.shape[-1], images.shape[-1]
    tile = correlation_tile(outputs)
    programs = height * pieces(width * inputs, tile.depth) * pieces(outputs, tile.width)
    splits = splits_for(programs, items.number)
    parts = series.new_empty((splits, height, outputs, width, inputs), dtype=torch.float32)
    constants: Any = height // 2, width // 2, inputs, outputs, *tile[:3], dot_precision(series)
    arguments = series, images, parts, splits, *items, *constants
    launch(folded.correlate, programs * splits, *arguments, warps=tile.warps, stages=tile.stages)
    return parts


@triton.jit
def _weights(
    periods: tl.tensor, amplitudes: tl.tensor, branches: tl.tensor, WIDTH: tl.constexpr
) -> tuple:
    """One sample's items, the softmax of their amplitudes, and which have equal periods."""
    item, exists = program() * branches + tl.arange(0, WIDTH), tl.arange(0, WIDTH) < branches
    amplitude = tl.load(amplitudes + item, exists, -float("inf"))
    weight, period = tl.exp(amplitude - tl.max(amplitude, 0)), tl.load(periods + item, exists, 0)
    return item, exists, weight / tl.sum(weight, 0), period[:, None] == period[None, :]


@triton.jit
def _shares(
    periods: tl.tensor,
    amplitudes: tl.tensor,
    shares: tl.tensor,
    branches: tl.tensor,
    negligible: tl.tensor,
    WIDTH: tl.constexpr,
) -> None:
    """The weight of equal periods goes to the first of them."""
    item, exists, weight, same = _weights(periods, amplitudes, branches, WIDTH)
    share, i = tl.sum(tl.where(same, weight[None, :], 0.0), 1), tl.arange(0, WIDTH)
    repeated = tl.min(tl.where(same, i[None, :], WIDTH), 1) < i
    tl.store(shares + item, tl.where(repeated | (share < negligible), 0.0, share), exists)


@triton.jit
def _shares_backward(
    periods: tl.tensor,
    amplitudes: tl.tensor,
    of_shares: tl.tensor,
    out: tl.tensor,
    branches: tl.tensor,
    WIDTH: tl.constexpr,
) -> None:
    """The second bias adds alike to all branches, and so cancels."""
    item, exists, weight, same = _weights(periods, amplitudes, branches, WIDTH)
    score = tl.sum(tl.where(same, tl.load(of_shares + item, exists, 0.0)[None, :], 0.0), 1)
    tl.store(out + item, weight * (score - tl.sum(weight * score, 0)), exists)


@triton.jit
def _add_branches(
    parts: tl.tensor,
    shares: tl.tensor,
    bias: tl.tensor,
    residual: tl.tensor,
    out: tl.tensor,
    size: tl.tensor,
    branches: tl.tensor,
    CHANNELS: tl.constexpr,
) -> None:
    along = tl.cdiv(size, _BLOCK)
    sample, at = program() // along, program() % along * _BLOCK + tl.arange(0, _BLOCK)
    total = tl.load(residual + sample * size + at, at < size).to(tl.float32)
    if bias is not None:
        total += tl.load(bias + at % CHANNELS)
    for item in range(sample * branches, (sample + 1) * branches):
        used = tl.where(tl.load(shares + item) != 0, size, 0)
        total += tl.load(parts + item * size + at, at < used, 0.0)
    tl.store(out + sample * size + at, total, at < size)
