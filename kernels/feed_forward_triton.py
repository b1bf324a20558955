"""ModernTCN's grouped feed-forward, fused: linear, dropout, GELU, linear, dropout.

`x` is [batch, variables, features, tokens]. One of the middle axes is mixed and the other numbers
the groups, so neither needs a permuted copy. The hidden layer never leaves the chip; the backward
pass computes it again.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from tsfast.kernels.dropout_triton import kept_share
from tsfast.kernels.triton_support import (
    dot_precision,
    gelu,
    gelu_slope,
    launch,
    program,
    splits_for,
    tile_for,
)

Dropouts = tuple[Tensor, int, float, int, float] | None
"""The two seeds, then a threshold and a scale for each dropout."""

_COLUMNS = tl.constexpr(32)
_HIDDEN = tl.constexpr(32)


def feed_forward(
    x: Tensor, layer: list[Tensor], axis: int, dropouts: Dropouts, out: Tensor
) -> None:
    shared, programs = _arguments(x, layer, axis, dropouts)
    launch(_each_column, programs, x, None, out, *shared, warps=_warps(x.shape[axis]))


def feed_forward_backward(
    x: Tensor,
    layer: list[Tensor],
    axis: int,
    dropouts: Dropouts,
    gradient: Tensor,
    into: list[Tensor],
) -> None:
    shared, programs = _arguments(x, layer, axis, dropouts)
    launch(_each_column, programs, x, gradient, into[0], *shared, warps=_warps(x.shape[axis]))
    groups = x.shape[3 - axis]
    chunks = groups * triton.cdiv(len(layer[0]) // groups, _HIDDEN.value)
    splits = splits_for(chunks, programs // groups // 4)
    parts = tuple(x.new_empty((splits, *t.shape), dtype=torch.float32) for t in layer)
    launch(
        _layer_gradients,
        chunks * splits,
        x,
        gradient,
        parts,
        splits,
        *shared,
        warps=_warps(x.shape[axis]),
    )
    for out, part in zip(into[1:], parts, strict=True):
        out.copy_(part.sum(0))


def _warps(width: int) -> int:
    """Wide tiles would not fit the registers of four."""
    return 8 if width > 32 else 4


def _arguments(x: Tensor, layer: list[Tensor], axis: int, dropouts: Dropouts) -> tuple[Any, int]:
    batch, variables, features, tokens = x.shape
    groups, width, strides = x.shape[3 - axis], x.shape[axis], (None, features * tokens, tokens)
    layout = batch * tokens, tokens, variables * features * tokens, strides[3 - axis], strides[axis]
    sizes = groups, width, len(layer[0]) // groups
    shared = tuple(layer), dropouts, layout, sizes, tile_for(width, 1 << 20), dot_precision(x)
    return shared, groups * triton.cdiv(batch * tokens, _COLUMNS.value)


@triton.jit
def _cells(
    group: tl.tensor, column: tl.tensor, layout: tl.tensor, width: tl.tensor, WIDTH: tl.constexpr
) -> tuple:
    """The offsets [channel, column] of a group's values, and which of them exist."""
    channel = tl.arange(0, WIDTH).to(tl.int64)[:, None]
    at = column // layout[1] * layout[2] + column % layout[1] + group * layout[3]
    return at[None, :] + channel * layout[4], (channel < width) & (column < layout[0])[None, :]


@triton.jit
def _dropped(
    values: tl.tensor,
    row: tl.tensor,
    column: tl.tensor,
    columns: tl.tensor,
    dropouts: tl.tensor,
    WHICH: tl.constexpr,
) -> tl.tensor:
    """Elements are numbered as [group, channel, column], like the other back ends'."""
    if dropouts is not None:
        index, seed = row[:, None] * columns + column[None, :], tl.load(dropouts[0] + WHICH)
        values *= kept_share(index, seed, dropouts[1 + 2 * WHICH], dropouts[2 + 2 * WHICH])
    return values


@triton.jit
def _chunk(
    layer: tl.tensor,
    group: tl.tensor,
    unit: tl.tensor,
    sizes: tl.tensor,
    DTYPE: tl.constexpr,
    WIDTH: tl.constexpr,
) -> tuple:
    """Both weights as [unit, channel], and the first bias, for some of a group's hidden units."""
    width, hidden, channel = sizes[1], sizes[2], tl.arange(0, WIDTH)[None, :]
    inside = (unit < hidden)[:, None] & (channel < width)
    first = tl.load(layer[0] + (group * hidden + unit[:, None]) * width + channel, inside, 0.0)
    second = tl.load(layer[2] + (group * width + channel) * hidden + unit[:, None], inside, 0.0)
    bias = tl.load(layer[1] + group * hidden + unit, unit < hidden, 0.0).to(tl.float32)
    return first.to(DTYPE), second.to(DTYPE), bias[:, None]


@triton.jit
def _each_column(
    x: tl.tensor,
    gradient: tl.tensor,
    out: tl.tensor,
    layer: tl.tensor,
    dropouts: tl.tensor,
    layout: tl.tensor,
    sizes: tl.tensor,
    WIDTH: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """The result or, given its `gradient`, the input's."""
    dtype: tl.constexpr = x.dtype.element_ty
    columns, width, hidden = layout[0], sizes[1], sizes[2]
    group, column = program() % sizes[0], program() // sizes[0] * _COLUMNS + tl.arange(0, _COLUMNS)
    at, inside = _cells(group, column, layout, width, WIDTH)
    values, row = tl.load(x + at, inside, 0.0), group * width + tl.arange(0, WIDTH)
    if gradient is not None:
        given = tl.load(gradient + at, inside, 0.0).to(tl.float32)
        given = _dropped(given, row, column, columns, dropouts, 1).to(dtype)
    total = tl.zeros((WIDTH, _COLUMNS), tl.float32)
    for start in tl.range(0, hidden, _HIDDEN, num_stages=1):
        unit = start + tl.arange(0, _HIDDEN)
        first, second, bias = _chunk(layer, group, unit, sizes, dtype, WIDTH)
        ones = tl.full((_HIDDEN, _COLUMNS), 1.0, tl.float32)
        kept = _dropped(ones, group * hidden + unit, column, columns, dropouts, 0)
        z = kept * (tl.dot(first, values, input_precision=PRECISION) + bias)
        if gradient is None:
            total = tl.dot(tl.trans(second), gelu(z).to(dtype), total, input_precision=PRECISION)
        else:
            of_z = kept * gelu_slope(z) * tl.dot(second, given, input_precision=PRECISION)
            total = tl.dot(tl.trans(first), of_z.to(dtype), total, input_precision=PRECISION)
    if gradient is None:
        total += tl.load(layer[3] + row, tl.arange(0, WIDTH) < width, 0.0).to(tl.float32)[:, None]
        total = _dropped(total, row, column, columns, dropouts, 1)
    tl.store(out + at, total, inside)


@triton.jit
def _layer_gradients(
    x: tl.tensor,
    gradient: tl.tensor,
    parts: tl.tensor,
    splits: tl.tensor,
    layer: tl.tensor,
    dropouts: tl.tensor,
    layout: tl.tensor,
    sizes: tl.tensor,
    WIDTH: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    dtype: tl.constexpr = x.dtype.element_ty
    columns, width, hidden = layout[0], sizes[1], sizes[2]
    chunks, channel = tl.cdiv(hidden, _HIDDEN), tl.arange(0, WIDTH)
    unit, slot = program() % chunks * _HIDDEN + tl.arange(0, _HIDDEN), program() // chunks
    group, split = slot % sizes[0], slot // sizes[0]
    first, second, bias = _chunk(layer, group, unit, sizes, dtype, WIDTH)
    of_first = tl.zeros((_HIDDEN, WIDTH), tl.float32)
    of_second = tl.zeros((_HIDDEN, WIDTH), tl.float32)
    of_inner_bias, of_outer_bias = tl.zeros((_HIDDEN,), tl.float32), tl.zeros((WIDTH,), tl.float32)
    tiles = tl.cdiv(columns, _COLUMNS)
    for tile in tl.range(split * tiles // splits, (split + 1) * tiles // splits, num_stages=1):
        column = tile * _COLUMNS + tl.arange(0, _COLUMNS).to(tl.int64)
        at, inside = _cells(group, column, layout, width, WIDTH)
        values, given = tl.load(x + at, inside, 0.0), tl.load(gradient + at, inside, 0.0)
        given = _dropped(
            given.to(tl.float32), group * width + channel, column, columns, dropouts, 1
        )
        ones = tl.full((_HIDDEN, _COLUMNS), 1.0, tl.float32)
        kept = _dropped(ones, group * hidden + unit, column, columns, dropouts, 0)
        z = kept * (tl.dot(first, values, input_precision=PRECISION) + bias)
        of_z = kept * gelu_slope(z) * tl.dot(second, given.to(dtype), input_precision=PRECISION)
        of_first = tl.dot(of_z.to(dtype), tl.trans(values), of_first, input_precision=PRECISION)
        of_second = tl.dot(
            gelu(z).to(dtype), tl.trans(given.to(dtype)), of_second, input_precision=PRECISION
        )
        of_inner_bias += tl.sum(of_z, 1)
        of_outer_bias += tl.sum(given, 1)
    exists = (unit < hidden)[:, None] & (channel < width)[None, :]
    tl.store(
        parts[0] + (slot * hidden + unit[:, None]) * width + channel[None, :], of_first, exists
    )
    tl.store(parts[1] + slot * hidden + unit, of_inner_bias, unit < hidden)
    tl.store(
        parts[2] + (slot * width + channel[None, :]) * hidden + unit[:, None], of_second, exists
    )
    if program() % chunks == 0:
        tl.store(parts[3] + slot * width + channel, of_outer_bias, channel < width)
