"""Between an Inception layer's kernels and the taps of the one kernel that they equal."""

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor, float32

from tsfast.kernels.triton_support import dot_precision, launch, pieces, program, rounded

Layer = tuple[list[Tensor], list[Tensor]]

_BLOCK = tl.constexpr(256)


class Merged(NamedTuple):
    taps: Tensor
    """[height, outputs, width, inputs]"""
    bias: Tensor | None


def merge(layer: Layer, like: Tensor, transposed: bool = False) -> Merged:
    """The one kernel that a layer equals or, `transposed`, that carries its gradient back."""
    weights, biases = layer
    shapes = [weight.shape for weight in weights]
    outputs, inputs = shapes[0][1::-1] if transposed else shapes[0][:2]
    heights, widths = tuple(s[2] for s in shapes), tuple(s[3] for s in shapes)
    shape = max(heights), outputs, max(widths), inputs
    taps, biases = like.new_empty(shape), [] if transposed else biases
    bias = like.new_empty(outputs, dtype=float32) if biases else None
    arguments = taps, bias, tuple(weights), tuple(biases), heights, widths, shape, transposed
    launch(_merge, pieces(taps.numel(), _BLOCK.value), *arguments, dot_precision(taps))
    return Merged(taps, bias)


def distribute(of_taps: Tensor, of_bias: Tensor, into: Layer, transposed: bool = False) -> None:
    """Each kernel's gradient is a crop of the merged one's, which comes as parts to be added."""
    weights, biases = into
    heights, widths = (tuple(weight.shape[axis] for weight in weights) for axis in (2, 3))
    splits, *shape = of_taps.shape
    arguments = of_taps, splits, of_bias, tuple(weights), tuple(biases), heights, widths
    programs = pieces(of_taps.numel() // splits, _BLOCK.value)
    launch(_distribute, programs, *arguments, tuple(shape), transposed)


@triton.jit
def _tap(at: tl.tensor, SHAPE: tl.constexpr, TRANSPOSED: tl.constexpr) -> tuple:
    """Of an element of the taps: its offsets from the centre, and its pair of channels."""
    column, rest = at % SHAPE[3], (at // SHAPE[3]).to(tl.int32)
    row, dw = rest // SHAPE[2] % SHAPE[1], rest % SHAPE[2] - SHAPE[2] // 2
    dh = rest // SHAPE[2] // SHAPE[1] - SHAPE[0] // 2
    if TRANSPOSED:
        return -dh, -dw, column * SHAPE[1] + row
    else:
        return dh, dw, row.to(tl.int64) * SHAPE[3] + column


@triton.jit
def _in_kernel(tap: tl.tensor, HEIGHT: tl.constexpr, WIDTH: tl.constexpr) -> tuple:
    """Where a kernel keeps a tap, and whether it has it. None has those past the end."""
    h, w = tap[0] + HEIGHT // 2, tap[1] + WIDTH // 2
    return (tap[2] * HEIGHT + h) * WIDTH + w, (h >= 0) & (h < HEIGHT) & (w >= 0) & (w < WIDTH)


@triton.jit
def _merge(
    taps: tl.tensor,
    bias: tl.tensor,
    weights: tl.tensor,
    biases: tl.tensor,
    HEIGHTS: tl.constexpr,
    WIDTHS: tl.constexpr,
    SHAPE: tl.constexpr,
    TRANSPOSED: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    at = program() * _BLOCK + tl.arange(0, _BLOCK)
    tap, total = _tap(at, SHAPE, TRANSPOSED), tl.zeros((_BLOCK,), tl.float32)
    for i in tl.static_range(len(weights)):
        place, inside = _in_kernel(tap, HEIGHTS[i], WIDTHS[i])
        total += tl.load(weights[i] + place, inside, 0.0).to(tl.float32)
    count: tl.constexpr = SHAPE[0] * SHAPE[1] * SHAPE[2] * SHAPE[3]
    tl.store(taps + at, rounded(total / len(weights), PRECISION), at < count)
    if bias is not None:
        total = tl.zeros((_BLOCK,), tl.float32)
        for i in tl.static_range(len(biases)):
            total += tl.load(biases[i] + at, at < SHAPE[1], 0.0).to(tl.float32)
        tl.store(bias + at, total / len(weights), at < SHAPE[1])


@triton.jit(do_not_specialize=["splits"])
def _distribute(
    of_taps: tl.tensor,
    splits: tl.tensor,
    of_bias: tl.tensor,
    weights: tl.tensor,
    biases: tl.tensor,
    HEIGHTS: tl.constexpr,
    WIDTHS: tl.constexpr,
    SHAPE: tl.constexpr,
    TRANSPOSED: tl.constexpr,
) -> None:
    at = program() * _BLOCK + tl.arange(0, _BLOCK)
    tap, total = _tap(at, SHAPE, TRANSPOSED), tl.zeros((_BLOCK,), tl.float32)
    count: tl.constexpr = SHAPE[0] * SHAPE[1] * SHAPE[2] * SHAPE[3]
    part = of_taps + at
    for _ in range(splits):
        total += tl.load(part, at < count, 0.0)
        part += count
    for i in tl.static_range(len(weights)):
        place, inside = _in_kernel(tap, HEIGHTS[i], WIDTHS[i])
        tl.store(weights[i] + place, total / len(weights), inside)
    exists = at < (SHAPE[3] if TRANSPOSED else SHAPE[1])
    for i in tl.static_range(len(biases)):
        tl.store(biases[i] + at, tl.load(of_bias + at, exists) / len(weights), exists)
