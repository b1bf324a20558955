"""ModernTCN's grouped feed-forward, fused: linear, dropout, GELU, linear, dropout.

`x` is [batch, variables, features, tokens]. One of the middle axes is mixed and the other numbers
the groups, so neither needs a permuted copy. The hidden layer never leaves the chip; the backward
pass computes it again.
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from tsfast.kernels.dropout_triton import kept_share
from tsfast.kernels.triton_support import (
    add_parts,
    dot_precision,
    gelu,
    gelu_slope,
    launch,
    pieces,
    program,
    rounded,
    splits_for,
    tile_for,
)

Dropouts = tuple[Tensor, int, float, int, float] | None
"""The two seeds, then a threshold and a scale for each dropout."""


class Tile(NamedTuple):
    columns: int
    units: int
    """Of the hidden layer."""
    warps: int


def _tile(x: Tensor, width: int, hidden: int) -> Tile:
    """Without the matrix units a product is unrolled, so a large tile is slow to compile."""
    unrolled = x.dtype is torch.float32 and dot_precision(x) == "ieee"
    crowded = width > (32 if unrolled else 64)
    return Tile(32 if unrolled or crowded else 64, tile_for(hidden, 32), 8 if crowded else 4)


def feed_forward(
    x: Tensor, layer: list[Tensor], axis: int, dropouts: Dropouts, out: Tensor
) -> None:
    _launch_columns(x, None, out, _arguments(x, layer, axis, dropouts))


def feed_forward_backward(
    x: Tensor,
    layer: list[Tensor],
    axis: int,
    dropouts: Dropouts,
    gradient: Tensor,
    into: list[Tensor],
) -> None:
    shared = _arguments(x, layer, axis, dropouts)
    _launch_columns(x, gradient, into[0], shared)
    columns, (groups, width, hidden) = shared[2][0], shared[3]
    tile = _tile(x, width, hidden)
    chunks = groups * pieces(hidden, tile.units)
    splits = splits_for(chunks, pieces(columns, 2 * tile.columns))
    parts = tuple(x.new_empty((splits, *t.shape), dtype=torch.float32) for t in layer)
    arguments = x, gradient, parts, splits, *shared, *tile[:2]
    launch(_layer_gradients, chunks * splits, *arguments, warps=tile.warps, stages=1)
    add_parts(parts, tuple(into[1:]))


def _launch_columns(x: Tensor, gradient: Tensor | None, out: Tensor, shared: tuple) -> None:
    columns, (groups, width, hidden) = shared[2][0], shared[3]
    tile = _tile(x, width, hidden)
    programs = groups * pieces(columns, tile.columns)
    launch(_each_column, programs, x, gradient, out, *shared, *tile[:2], warps=tile.warps, stages=1)


def _arguments(x: Tensor, layer: list[Tensor], axis: int, dropouts: Dropouts) -> tuple[Any, ...]:
    batch, variables, features, tokens = x.shape
    groups, width, strides = x.shape[3 - axis], x.shape[axis], (None, features * tokens, tokens)
    layout = batch * tokens, tokens, variables * features * tokens, strides[3 - axis], strides[axis]
    sizes = groups, width, len(layer[0]) // groups
    return tuple(layer), dropouts, layout, sizes, tile_for(width), dot_precision(x)


@triton.jit
def _cells(
    group: tl.tensor, column: tl.tensor, layout: tl.tensor, width: tl.tensor, WIDTH: tl.constexpr
) -> tuple:
    """The offsets [column, channel] of a group's values, and which of them exist."""
    channel = tl.arange(0, WIDTH)[None, :]
    at = column // layout[1] * layout[2] + column % layout[1] + group * layout[3]
    inside = (channel < width) & (column < layout[0])[:, None]
    return at[:, None] + channel.to(tl.int64) * layout[4], inside


@triton.jit
def _kept(
    row: tl.tensor, column: tl.tensor, columns: tl.tensor, dropouts: tl.tensor, WHICH: tl.constexpr
) -> tl.tensor:
    """Elements are numbered as [group, channel, column], like the other back ends'."""
    if dropouts is None:
        return 1.0
    else:
        index = (row * columns).to(tl.uint32)[None, :] + column.to(tl.uint32)[:, None]
        seed = tl.load(dropouts[0] + WHICH)
        return kept_share(index, seed, dropouts[1 + 2 * WHICH], dropouts[2 + 2 * WHICH])


@triton.jit
def _operand(values: tl.tensor, DTYPE: tl.constexpr, PRECISION: tl.constexpr) -> tl.tensor:
    return rounded(values.to(DTYPE), PRECISION)


@triton.jit
def _chunk(
    layer: tl.tensor,
    group: tl.tensor,
    unit: tl.tensor,
    SIZES: tl.constexpr,
    DTYPE: tl.constexpr,
    WIDTH: tl.constexpr,
    PRECISION: tl.constexpr,
) -> tuple:
    """Both weights as [channel, unit], and the first bias, for some of a group's hidden units."""
    width, hidden, channel = SIZES[1], SIZES[2], tl.arange(0, WIDTH)[:, None]
    inside, start = (unit < hidden)[None, :] & (channel < width), group * hidden * width
    first = tl.load(layer[0] + start + (unit[None, :] * width + channel), inside, 0.0)
    second = tl.load(layer[2] + start + (channel * hidden + unit[None, :]), inside, 0.0)
    bias = tl.load(layer[1] + group * hidden + unit, unit < hidden, 0.0).to(tl.float32)
    return _operand(first, DTYPE, PRECISION), _operand(second, DTYPE, PRECISION), bias[None, :]


@triton.jit
def _each_column(
    x: tl.tensor,
    gradient: tl.tensor,
    out: tl.tensor,
    layer: tl.tensor,
    dropouts: tl.tensor,
    layout: tl.tensor,
    SIZES: tl.constexpr,
    WIDTH: tl.constexpr,
    PRECISION: tl.constexpr,
    COLUMNS: tl.constexpr,
    UNITS: tl.constexpr,
) -> None:
    """The result or, given its `gradient`, the input's."""
    dtype: tl.constexpr = x.dtype.element_ty
    columns, width, hidden = layout[0], SIZES[1], SIZES[2]
    group, column = program() % SIZES[0], program() // SIZES[0] * COLUMNS + tl.arange(0, COLUMNS)
    at, inside = _cells(group, column, layout, width, WIDTH)
    values = _operand(tl.load(x + at, inside, 0.0), dtype, PRECISION)
    row = group * width + tl.arange(0, WIDTH)
    if gradient is not None:
        given = tl.load(gradient + at, inside, 0.0) * _kept(row, column, columns, dropouts, 1)
        given = _operand(given, dtype, PRECISION)
    total = tl.zeros((COLUMNS, WIDTH), tl.float32)
    for start in range(0, SIZES[2], UNITS):
        unit = start + tl.arange(0, UNITS)
        first, second, bias = _chunk(layer, group, unit, SIZES, dtype, WIDTH, PRECISION)
        kept = _kept(group * hidden + unit, column, columns, dropouts, 0)
        z = kept * (tl.dot(values, first, input_precision=PRECISION) + bias)
        if gradient is None:
            active = _operand(gelu(z), dtype, PRECISION)
            total = tl.dot(active, tl.trans(second), total, input_precision=PRECISION)
        else:
            of_z = kept * gelu_slope(z) * tl.dot(given, second, input_precision=PRECISION)
            of_z = _operand(of_z, dtype, PRECISION)
            total = tl.dot(of_z, tl.trans(first), total, input_precision=PRECISION)
    if gradient is None:
        total += tl.load(layer[3] + row, tl.arange(0, WIDTH) < width, 0.0).to(tl.float32)[None, :]
        total *= _kept(row, column, columns, dropouts, 1)
    tl.store(out + at, total, inside)


@triton.jit(do_not_specialize=["splits"])
def _layer_gradients(
    x: tl.tensor,
    gradient: tl.tensor,
    parts: tl.tensor,
    splits: tl.tensor,
    layer: tl.tensor,
    dropouts: tl.tensor,
    layout: tl.tensor,
    SIZES: tl.constexpr,
    WIDTH: tl.constexpr,
    PRECISION: tl.constexpr,
    COLUMNS: tl.constexpr,
    UNITS: tl.constexpr,
) -> None:
    dtype: tl.constexpr = x.dtype.element_ty
    columns, width, hidden = layout[0], SIZES[1], SIZES[2]
    chunks, channel = tl.cdiv(hidden, UNITS), tl.arange(0, WIDTH)
    unit, slot = tl.program_id(0) % chunks * UNITS + tl.arange(0, UNITS), program() // chunks
    group = slot % SIZES[0]
    first, second, bias = _chunk(layer, group, unit, SIZES, dtype, WIDTH, PRECISION)
    of_first, of_second = tl.zeros((WIDTH, UNITS), tl.float32), tl.zeros((WIDTH, UNITS), tl.float32)
    of_inner_bias, of_outer_bias = tl.zeros((UNITS,), tl.float32), tl.zeros((WIDTH,), tl.float32)
    for start in range(slot // SIZES[0] * COLUMNS, columns, splits * COLUMNS):
        column = start + tl.arange(0, COLUMNS).to(tl.int64)
        at, inside = _cells(group, column, layout, width, WIDTH)
        values = _operand(tl.load(x + at, inside, 0.0), dtype, PRECISION)
        given = tl.load(gradient + at, inside, 0.0).to(tl.float32)
        given *= _kept(group * width + channel, column, columns, dropouts, 1)
        of_outer_bias += tl.sum(given, 0)
        given = _operand(given, dtype, PRECISION)
        kept = _kept(group * hidden + unit, column, columns, dropouts, 0)
        z = kept * (tl.dot(values, first, input_precision=PRECISION) + bias)
        of_z = kept * gelu_slope(z) * tl.dot(given, second, input_precision=PRECISION)
        of_inner_bias += tl.sum(of_z, 0)
        of_z, active = _operand(of_z, dtype, PRECISION), _operand(gelu(z), dtype, PRECISION)
        of_first = tl.dot(tl.trans(values), of_z, of_first, input_precision=PRECISION)
        of_second = tl.dot(tl.trans(given), active, of_second, input_precision=PRECISION)
    exists, start = (unit < hidden)[None, :] & (channel < width)[:, None], slot * hidden * width
    tl.store(parts[0] + start + (unit[None, :] * width + channel[:, None]), of_first, exists)
    tl.store(parts[1] + slot * hidden + unit, of_inner_bias, unit < hidden)
    tl.store(parts[2] + start + (channel[:, None] * hidden + unit[None, :]), of_second, exists)
    if program() % chunks == 0:
        tl.store(parts[3] + slot * width + channel, of_outer_bias, channel < width)
