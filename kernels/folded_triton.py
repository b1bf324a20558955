"""2-D convolutions of series that are folded only in the addressing.

A series is [steps, channels]. At period p, tap (dh, dw) of step t reads t + dh * p + dw, unless
that leaves the row or the series. The taps of one row therefore read one contiguous run of (dw,
channel), which is the inner axis of the products. Taps are [height, outputs, width, inputs].

An item is one branch of one sample. It has a period and a share, both read on the device, and is
skipped if its share is 0. Without `shares`, every item counts and `periods` is one number. Steps
are counted in 32 bits.
"""

import triton
import triton.language as tl

from tsfast.kernels.triton_support import gelu, gelu_slope, program, rounded

_TALL = tl.constexpr(16)


@triton.jit
def _period_and_share(periods: tl.tensor, shares: tl.tensor, item: tl.tensor) -> tuple:
    if shares is None:
        return tl.full((), periods, tl.int32), tl.full((), 1.0, tl.float32)
    else:
        return tl.load(periods + item).to(tl.int32), tl.load(shares + item)


@triton.jit
def _cells(first: tl.tensor, rows: tl.tensor, period: tl.tensor, CELLS: tl.constexpr) -> tuple:
    """The rows and columns of a tile's cells, then its first and last row and column.

    A tall image is tiled column by column, since the cells of a column skip the same taps.
    """
    tall = period < tl.minimum(rows, _TALL)
    size, cell = tl.where(tall, rows, period), first + tl.arange(0, CELLS)
    low, high = first // size, (tl.minimum(first + CELLS, rows * period) - 1) // size
    return (
        tl.where(tall, cell % size, cell // size),
        tl.where(tall, cell // size, cell % size),
        (tl.where(tall, 0, low), tl.where(tall, rows - 1, high)),
        (tl.where(tall, low, 0), tl.where(tall, high, period - 1)),
    )


@triton.jit(do_not_specialize=["items"])
def convolve(
    source: tl.tensor,
    taps: tl.tensor,
    bias: tl.tensor,
    out: tl.tensor,
    before: tl.tensor,
    scores: tl.tensor,
    periods: tl.tensor,
    shares: tl.tensor,
    items: tl.tensor,
    length: tl.tensor,
    room: tl.tensor,
    branches: tl.tensor,
    TO_IMAGE: tl.constexpr,
    RH: tl.constexpr,
    RW: tl.constexpr,
    INPUTS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    CELLS: tl.constexpr,
    WIDTH: tl.constexpr,
    DEPTH: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """From each item's image, in `room` cells, to its first `length` steps; or `TO_IMAGE`, from a
    sample's `length` steps to the whole image of each of its items.

    An image gets the share times the GELU of the convolution, and `before`, if given, the GELU's
    input. With `scores`, `source` is a gradient: `before` becomes its own gradient, and each
    program reports its part of the share's.
    """
    across: tl.constexpr = (OUTPUTS + WIDTH - 1) // WIDTH
    output = tl.program_id(0) % across * WIDTH + tl.arange(0, WIDTH)
    item, first = program() // across % items, (program() // across // items * CELLS).to(tl.int32)
    period, share = _period_and_share(periods, shares, item)
    rows = tl.cdiv(length, period)
    cells = rows * period
    if (share != 0) & (first < cells):
        if TO_IMAGE:
            source, known = source + item // branches * length * INPUTS, length
            kept, start = cells, item * room
        else:
            source, known = source + item * room * INPUTS, cells
            kept, start = length, item * length
        row, column, own_rows, own_columns = _cells(first, rows, period, CELLS)
        t, exists = row * period + column, first + tl.arange(0, CELLS) < cells
        top, bottom = -tl.minimum(own_rows[1], RH), tl.minimum(rows - 1 - own_rows[0], RH)
        left = -tl.minimum(own_columns[1], RW) * INPUTS
        right = (tl.minimum(period - 1 - own_columns[0], RW) + 1) * INPUTS

        run = tl.arange(0, DEPTH)
        values_at = source + t.to(tl.int64)[:, None] * INPUTS + run[None, :]
        stride: tl.constexpr = (2 * RW + 1) * INPUTS
        taps_at = taps + (RH * OUTPUTS + output.to(tl.int64)[None, :]) * stride + run[:, None]
        least = -tl.minimum(column, RW) * INPUTS
        most = tl.where(exists, tl.minimum(period - column, RW + 1), -RW)
        z = tl.zeros((CELLS, WIDTH), tl.float32)
        dh, offset = top, left
        for _ in range((bottom + 1 - top) * tl.cdiv(right - left, DEPTH)):
            k = offset + run
            end = tl.maximum(tl.minimum(most, known - t - dh * period), -RW)
            end = tl.where(row + dh >= 0, end, -RW) * INPUTS
            inside = (k[None, :] >= least[:, None]) & (k[None, :] < end[:, None])
            values = tl.load(
                values_at + ((dh * period).to(tl.int64) * INPUTS + offset), inside, 0.0
            )
            inside = (k < right)[:, None] & (output < OUTPUTS)[None, :]
            shift = dh.to(tl.int64) * (OUTPUTS * stride) + (RW * INPUTS + offset)
            z = tl.dot(values, tl.load(taps_at + shift, inside, 0.0), z, input_precision=PRECISION)
            done = offset + DEPTH >= right
            dh, offset = dh + done.to(tl.int32), tl.where(done, left, offset + DEPTH)

        at = (start + t[:, None]) * OUTPUTS + output[None, :]
        wanted = (exists & (t < kept))[:, None] & (output < OUTPUTS)[None, :]
        if bias is not None:
            z += tl.load(bias + output, output < OUTPUTS, 0.0)[None, :]
        if scores is not None:
            given = tl.load(before + at, wanted, 0.0).to(tl.float32)
            tl.store(scores + program(), tl.sum(tl.where(wanted, z * gelu(given), 0.0)))
            tl.store(before + at, rounded(share * z * gelu_slope(given), PRECISION), wanted)
        elif TO_IMAGE:
            tl.store(out + at, rounded(share * gelu(z), PRECISION), wanted)
            if before is not None:
                tl.store(before + at, z, wanted)
        else:
            tl.store(out + at, z, wanted)


@triton.jit(do_not_specialize=["items", "splits"])
def correlate(
    series: tl.tensor,
    images: tl.tensor,
    out: tl.tensor,
    splits: tl.tensor,
    periods: tl.tensor,
    shares: tl.tensor,
    items: tl.tensor,
    length: tl.tensor,
    room: tl.tensor,
    branches: tl.tensor,
    RH: tl.constexpr,
    RW: tl.constexpr,
    INPUTS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    CELLS: tl.constexpr,
    WIDTH: tl.constexpr,
    DEPTH: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """The gradient of the taps that lead from `series` to `images`, in `splits` parts to be added.

    A program has part of one row's run, and visits only the cells where that meets any data.
    """
    stride: tl.constexpr = (2 * RW + 1) * INPUTS
    deep: tl.constexpr = (stride + DEPTH - 1) // DEPTH
    across: tl.constexpr = (OUTPUTS + WIDTH - 1) // WIDTH
    offset, slot = tl.program_id(0) % deep * DEPTH, tl.program_id(0) // deep // across
    output = tl.program_id(0) // deep % across * WIDTH + tl.arange(0, WIDTH)
    dh, run = slot % (2 * RH + 1) - RH, offset + tl.arange(0, DEPTH)
    leftmost, rightmost = offset // INPUTS - RW, tl.minimum((offset + DEPTH - 1) // INPUTS - RW, RW)
    k, top, left = run - RW * INPUTS, tl.maximum(-dh, 0), tl.maximum(-rightmost, 0)
    total = tl.zeros((DEPTH, WIDTH), tl.float32)
    for item in range((slot // (2 * RH + 1)).to(tl.int64), items, splits):
        period, share = _period_and_share(periods, shares, item)
        columns = tl.maximum(period - tl.maximum(leftmost, 0) - left, 0)
        count = tl.where(share != 0, (tl.cdiv(length, period) - tl.abs(dh)) * columns, 0)
        own = series + (item // branches * length + dh * period) * INPUTS
        for first in range(0, count, CELLS):
            cell = first + tl.arange(0, CELLS)
            column = left + cell % columns
            t = (top + cell // columns) * period + column
            end = tl.minimum(tl.minimum(period - column, RW + 1), length - t - dh * period)
            end = tl.where(cell < count, tl.maximum(end, -RW), -RW) * INPUTS
            least = -tl.minimum(column, RW) * INPUTS
            inside = (k[:, None] >= least[None, :]) & (k[:, None] < end[None, :])
            values = tl.load(own + t.to(tl.int64)[None, :] * INPUTS + k[:, None], inside, 0.0)
            inside = (cell < count)[:, None] & (output < OUTPUTS)[None, :]
            image = tl.load(images + (item * room + t[:, None]) * OUTPUTS + output, inside, 0.0)
            total = tl.dot(values, image, total, input_precision=PRECISION)
    at = (slot.to(tl.int64) * OUTPUTS + output[None, :]) * stride + run[:, None]
    tl.store(out + at, total, (run < stride)[:, None] & (output < OUTPUTS)[None, :])
