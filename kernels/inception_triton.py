"""The Inception convolution and the TimesBlock, as launches of the kernels in folded_triton.py."""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from tsfast.kernels import folded_triton as folded
from tsfast.kernels.triton_support import dot_precision, launch, program, splits_for, tile_for

Layer = tuple[list[Tensor], list[Tensor]]

_BLOCK = tl.constexpr(256)


class Merged(NamedTuple):
    taps: Tensor
    """[height, width, outputs, inputs]"""
    bias: Tensor

    def constants(self) -> tuple[Any, ...]:
        height, width, outputs, inputs = self.taps.shape
        tiles = tile_for(inputs, 32), tile_for(outputs, 64)
        return height // 2, width // 2, inputs, outputs, *tiles, dot_precision(self.taps)

    def programs(self, steps: int) -> int:
        """For each series."""
        outputs = len(self.bias)
        return triton.cdiv(steps, folded.STEPS.value) * triton.cdiv(outputs, tile_for(outputs, 64))


class Items(NamedTuple):
    periods: Tensor
    """[batch, branches]"""
    shares: Tensor
    length: int
    room: int
    """For the cells of one image."""

    def sizes(self) -> tuple[int, int, int]:
        return self.length, self.room, self.periods.shape[1]


def convolve(x: Tensor, layer: Layer, out: Tensor) -> None:
    """`x` and `out` are [batch, height, width, channels]."""
    _gather(x, _merged(layer, x), _one_item_each(x), None, out)


def convolve_backward(
    x: Tensor, layer: Layer, gradient: Tensor, of_x: Tensor, of_layer: Layer | None
) -> None:
    items = _one_item_each(x)
    _gather(gradient, transposed := _merged(layer, x, True), items, None, of_x)
    if of_layer is not None:
        of_taps = _correlate(x, gradient, items, transposed)
        _distribute(of_taps, gradient.sum((0, 1, 2), dtype=torch.float32), of_layer)


def mix_periods(
    x: Tensor,
    periods: Tensor,
    amplitudes: Tensor,
    negligible: float,
    first: Layer,
    second: Layer,
    out: Tensor,
) -> None:
    items, inner = _items(x, periods, amplitudes, negligible), _merged(first, x)
    hidden = x.new_empty((periods.numel(), items.room, len(inner.bias)))
    _spread(x, inner, items, hidden, None, None)
    _gather(hidden, _merged(second, x), items, x, out)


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
    items, inner = _items(x, periods, amplitudes, negligible), _merged(first, x)
    hidden = x.new_empty((periods.numel(), items.room, len(inner.bias)))
    before, of_out = torch.zeros_like(hidden), gradient.to(x.dtype)
    _spread(x, inner, items, hidden, before, None)
    if of_second is not None:
        # Shifting the gradient by a tap is shifting the hidden layer by the opposite one.
        of_taps = _correlate(of_out, hidden, items, outer := _merged(second, x, True))
        _distribute(of_taps.flip(0, 1).mT, gradient.sum((0, 1)), of_second)
    else:
        outer = _merged(second, x, True)
    del hidden
    scores = amplitudes.new_zeros((*periods.shape, outer.programs(items.room)))
    _spread(of_out, outer, items, None, before, scores)
    _gather(before, _merged(first, x, True), items, of_out, of_x)
    if of_first is not None:
        of_taps = _correlate(x, before, items, inner)
        _distribute(of_taps, before.sum((0, 1), dtype=torch.float32), of_first)
    # Of equal periods only the first was run. The second bias adds alike to all, and so cancels.
    scores = ((periods[:, :, None] == periods[:, None]) * scores.sum(2)[:, None]).sum(2)
    weights = amplitudes.softmax(1)
    torch.mul(weights, scores - (weights * scores).sum(1, keepdim=True), out=of_amplitudes)


def _one_item_each(x: Tensor) -> Items:
    batch, height, width, _ = x.shape
    periods = x.new_full((batch, 1), width, dtype=torch.int64)
    return Items(periods, x.new_ones((batch, 1), dtype=torch.float32), *[height * width] * 2)


def _items(x: Tensor, periods: Tensor, amplitudes: Tensor, negligible: float) -> Items:
    """A period is at most the length, so padding to whole rows less than doubles it."""
    shares, branches = torch.empty_like(amplitudes), periods.shape[1]
    width = tile_for(branches, 1 << 20)
    launch(_shares, periods.numel(), periods, amplitudes, shares, branches, negligible, width)
    return Items(periods, shares, x.shape[1], 2 * x.shape[1])


def _merged(layer: Layer, like: Tensor, transposed: bool = False) -> Merged:
    """The one kernel that a layer equals or, `transposed`, that carries its gradient back."""
    weights, biases = layer
    heights, widths = (tuple(weight.shape[axis] for weight in weights) for axis in (2, 3))
    outputs, inputs = weights[0].shape[:2]
    matrix = (inputs, outputs) if transposed else (outputs, inputs)
    taps = like.new_empty((max(heights), max(widths), *matrix))
    merged = Merged(taps, like.new_empty(matrix[0], dtype=torch.float32))
    given = tuple(weights), () if transposed else tuple(biases), heights, widths
    programs = triton.cdiv(taps.numel(), _BLOCK.value)
    launch(_merge, programs, *merged, *given, *taps.shape, transposed)
    return merged


def _spread(x: Tensor, layer: Merged, items: Items, *outputs: Tensor | None) -> None:
    programs = items.periods.numel() * layer.programs(items.room)
    arguments = *layer, items.periods, items.shares, *outputs, *items.sizes()
    launch(folded.spread, programs, x, *arguments, *layer.constants())


def _gather(x: Tensor, layer: Merged, items: Items, residual: Tensor | None, out: Tensor) -> None:
    arguments = *layer, items.periods, items.shares, residual, out, *items.sizes()
    launch(
        folded.gather, len(out) * layer.programs(items.length), x, *arguments, *layer.constants()
    )


def _correlate(series: Tensor, images: Tensor, items: Items, like: Merged) -> Tensor:
    """[height, width, the images' channels, the series' channels], for the taps of `like`."""
    (height, width), narrow, broad = like.taps.shape[:2], series.shape[-1], images.shape[-1]
    tiles, count = (tile_for(narrow, 32), tile_for(broad, 64)), items.periods.numel()
    programs = height * width * triton.cdiv(narrow, tiles[0]) * triton.cdiv(broad, tiles[1])
    splits = splits_for(programs, count)
    parts = series.new_empty((splits, height, width, broad, narrow), dtype=torch.float32)
    arguments = images, items.periods, items.shares, parts, *items.sizes(), count, splits
    constants = height // 2, width // 2, narrow, broad, *tiles, dot_precision(series)
    launch(folded.correlate, programs * splits, series, *arguments, *constants)
    return parts.sum(0)


def _distribute(of_taps: Tensor, of_bias: Tensor, into: Layer) -> None:
    """Each kernel's gradient is a crop of the merged one's."""
    of_taps, of_bias = of_taps.permute(2, 3, 0, 1) / len(into[0]), of_bias / len(into[0])
    for weight in into[0]:
        top, left = ((of_taps.shape[axis] - weight.shape[axis]) // 2 for axis in (2, 3))
        weight.copy_(of_taps[:, :, top : top + weight.shape[2], left : left + weight.shape[3]])
    for bias in into[1]:
        bias.copy_(of_bias)


@triton.jit
def _shares(
    periods: tl.tensor,
    amplitudes: tl.tensor,
    shares: tl.tensor,
    branches: tl.tensor,
    negligible: tl.tensor,
    WIDTH: tl.constexpr,
) -> None:
    """The softmax of the amplitudes, with that of equal periods given to the first of them."""
    item, i = program(), tl.arange(0, WIDTH)
    own, siblings = item % branches, item - item % branches + i
    amplitude = tl.load(amplitudes + siblings, i < branches, -float("inf"))
    weight = tl.exp(amplitude - tl.max(amplitude, 0))
    same = tl.load(periods + siblings, i < branches, 0) == tl.load(periods + item)
    share = tl.sum(tl.where(same, weight, 0.0), 0) / tl.sum(weight, 0)
    repeated = tl.min(tl.where(same, i, WIDTH), 0) < own
    tl.store(shares + item, tl.where(repeated | (share < negligible), 0.0, share))


@triton.jit
def _merge(
    taps: tl.tensor,
    bias: tl.tensor,
    weights: tl.tensor,
    biases: tl.tensor,
    heights: tl.tensor,
    widths: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    TRANSPOSED: tl.constexpr,
) -> None:
    at = program() * _BLOCK + tl.arange(0, _BLOCK)
    tap, row, column = at // columns // rows, at // columns % rows, at % columns
    dh, dw, pair = tap // width - height // 2, tap % width - width // 2, row * columns + column
    if TRANSPOSED:
        dh, dw, pair = -dh, -dw, column * rows + row
    exists = tap < height * width
    total = tl.zeros((_BLOCK,), tl.float32)
    for i in tl.static_range(len(weights)):
        h, w = dh + heights[i] // 2, dw + widths[i] // 2
        inside = exists & (h >= 0) & (h < heights[i]) & (w >= 0) & (w < widths[i])
        source = weights[i] + (pair * heights[i] + h) * widths[i] + w
        total += tl.load(source, inside, 0.0).to(tl.float32)
    tl.store(taps + at, total / len(weights), exists)
    total = tl.zeros((_BLOCK,), tl.float32)
    for i in tl.static_range(len(biases)):
        total += tl.load(biases[i] + at, at < rows, 0.0).to(tl.float32)
    tl.store(bias + at, total / len(weights), at < rows)
