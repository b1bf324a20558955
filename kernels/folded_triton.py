"""2-D convolutions of series that are folded only in the addressing.

A series is [steps, channels]. At period p, tap (dh, dw) of step t reads t + dh * p + dw, unless
that leaves the row or the series. An item is one branch of one sample. It has a period and a share,
both read on the device, and is skipped if its share is 0. Taps are [tap, outputs, inputs].
"""

import triton
import triton.language as tl

from tsfast.kernels.triton_support import gelu, gelu_slope, program

STEPS = tl.constexpr(64)


@triton.jit
def _shifted(
    series: tl.tensor,
    t: tl.tensor,
    column: tl.tensor,
    dh: tl.tensor,
    dw: tl.tensor,
    period: tl.tensor,
    steps: tl.tensor,
    channel: tl.tensor,
    CHANNELS: tl.constexpr,
) -> tl.tensor:
    source, column = t + dh * period + dw, column + dw
    inside = (source >= 0) & (source < steps) & (column >= 0) & (column < period)
    mask = inside[:, None] & (channel < CHANNELS)[None, :]
    return tl.load(series + source[:, None] * CHANNELS + channel[None, :], mask, 0.0)


@triton.jit
def _convolve(
    total: tl.tensor,
    series: tl.tensor,
    steps: tl.tensor,
    taps: tl.tensor,
    period: tl.tensor,
    first: tl.tensor,
    output: tl.tensor,
    RH: tl.constexpr,
    RW: tl.constexpr,
    INPUTS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    DEPTH: tl.constexpr,
    PRECISION: tl.constexpr,
) -> tl.tensor:
    """Adds the convolution at the STEPS steps from `first`, over the taps that meet any data."""
    top = -tl.minimum((first + STEPS - 1) // period, RH).to(tl.int32)
    bottom = tl.minimum((steps - 1) // period - first // period, RH).to(tl.int32)
    reach = tl.minimum(period - 1, RW).to(tl.int32)
    t, across = first + tl.arange(0, STEPS), 2 * reach + 1
    column = t % period
    chunks: tl.constexpr = (INPUTS + DEPTH - 1) // DEPTH
    for i in range((bottom + 1 - top) * across * chunks):
        dh, dw = top + i // chunks // across, i // chunks % across - reach
        channel = i % chunks * DEPTH + tl.arange(0, DEPTH)
        row = ((dh + RH) * (2 * RW + 1) + dw + RW).to(tl.int64) * OUTPUTS + output
        mask = (channel < INPUTS)[:, None] & (output < OUTPUTS)[None, :]
        weights = tl.load(taps + row[None, :] * INPUTS + channel[:, None], mask, 0.0)
        values = _shifted(series, t, column, dh, dw, period, steps, channel, INPUTS)
        total = tl.dot(values, weights, total, input_precision=PRECISION)
    return total


@triton.jit
def _tile(steps: tl.tensor, OUTPUTS: tl.constexpr, WIDTH: tl.constexpr) -> tuple:
    """This program's series, first step and output channels."""
    across, along = tl.cdiv(OUTPUTS, WIDTH), tl.cdiv(steps, STEPS)
    output = program() % across * WIDTH + tl.arange(0, WIDTH)
    return program() // across // along, program() // across % along * STEPS, output


@triton.jit
def spread(
    x: tl.tensor,
    taps: tl.tensor,
    bias: tl.tensor,
    periods: tl.tensor,
    shares: tl.tensor,
    hidden: tl.tensor,
    before: tl.tensor,
    scores: tl.tensor,
    length: tl.tensor,
    room: tl.tensor,
    branches: tl.tensor,
    RH: tl.constexpr,
    RW: tl.constexpr,
    INPUTS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    DEPTH: tl.constexpr,
    WIDTH: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """From each sample's `length` steps to each of its items' whole image, of at most `room` cells.

    Forward, `hidden` is the share times the GELU of the convolution, and `before`, if given, gets
    the GELU's input. With `scores`, `x` is a gradient: `before` becomes its own gradient, and each
    program reports its part of the share's.
    """
    item, first, output = _tile(room, OUTPUTS, WIDTH)
    period, share = tl.load(periods + item), tl.load(shares + item)
    cells = tl.minimum(tl.cdiv(length, period) * period, room)
    if (share != 0) & (first < cells):
        z = tl.zeros((STEPS, WIDTH), tl.float32)
        series = x + item // branches * length * INPUTS
        z = _convolve(
            z,
            series,
            length,
            taps,
            period,
            first,
            output,
            RH,
            RW,
            INPUTS,
            OUTPUTS,
            DEPTH,
            PRECISION,
        )
        t = first + tl.arange(0, STEPS)
        at = (item * room + t[:, None]) * OUTPUTS + output[None, :]
        inside = (t < cells)[:, None] & (output < OUTPUTS)[None, :]
        if scores is None:
            z += tl.load(bias + output, output < OUTPUTS, 0.0)[None, :]
            tl.store(hidden + at, share * gelu(z), inside)
            if before is not None:
                tl.store(before + at, z, inside)
        else:
            kept = tl.load(before + at, inside, 0.0).to(tl.float32)
            tl.store(scores + program(), tl.sum(tl.where(inside, z * gelu(kept), 0.0)))
            tl.store(before + at, share * z * gelu_slope(kept), inside)


@triton.jit
def gather(
    images: tl.tensor,
    taps: tl.tensor,
    bias: tl.tensor,
    periods: tl.tensor,
    shares: tl.tensor,
    residual: tl.tensor,
    out: tl.tensor,
    length: tl.tensor,
    room: tl.tensor,
    branches: tl.tensor,
    RH: tl.constexpr,
    RW: tl.constexpr,
    INPUTS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    DEPTH: tl.constexpr,
    WIDTH: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """The sum of the convolutions of a sample's items, cropped to `length` steps."""
    sample, first, output = _tile(length, OUTPUTS, WIDTH)
    total = tl.zeros((STEPS, WIDTH), tl.float32)
    for item in range(sample * branches, (sample + 1) * branches):
        if tl.load(shares + item) != 0:
            period = tl.load(periods + item)
            image, cells = images + item * room * INPUTS, tl.cdiv(length, period) * period
            total = _convolve(
                total,
                image,
                tl.minimum(cells, room),
                taps,
                period,
                first,
                output,
                RH,
                RW,
                INPUTS,
                OUTPUTS,
                DEPTH,
                PRECISION,
            )
    total += tl.load(bias + output, output < OUTPUTS, 0.0)[None, :]
    t = first + tl.arange(0, STEPS)
    at = (sample * length + t[:, None]) * OUTPUTS + output[None, :]
    inside = (t < length)[:, None] & (output < OUTPUTS)[None, :]
    if residual is not None:
        total += tl.load(residual + at, inside, 0.0).to(tl.float32)
    tl.store(out + at, total, inside)


@triton.jit
def correlate(
    series: tl.tensor,
    images: tl.tensor,
    periods: tl.tensor,
    shares: tl.tensor,
    out: tl.tensor,
    length: tl.tensor,
    room: tl.tensor,
    branches: tl.tensor,
    items: tl.tensor,
    splits: tl.tensor,
    RH: tl.constexpr,
    RW: tl.constexpr,
    NARROW: tl.constexpr,
    BROAD: tl.constexpr,
    DEPTH: tl.constexpr,
    WIDTH: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """out [split, tap, BROAD, NARROW] sums images[t] * series[t shifted by the tap] over items."""
    deep, wide = tl.cdiv(NARROW, DEPTH), tl.cdiv(BROAD, WIDTH)
    inner = program() % deep * DEPTH + tl.arange(0, DEPTH)
    outer = program() // deep % wide * WIDTH + tl.arange(0, WIDTH)
    slot, count = program() // deep // wide, (2 * RH + 1) * (2 * RW + 1)
    dh, dw = slot % count // (2 * RW + 1) - RH, slot % count % (2 * RW + 1) - RW
    total = tl.zeros((WIDTH, DEPTH), tl.float32)
    for item in range(slot // count * items // splits, (slot // count + 1) * items // splits):
        period = tl.load(periods + item)
        if (tl.load(shares + item) != 0) & (tl.abs(dw) < period):
            cells = tl.minimum(tl.cdiv(length, period) * period, room)
            own, end = (
                series + item // branches * length * NARROW,
                cells - tl.maximum(dh, 0) * period,
            )
            for first in range(tl.maximum(-dh, 0) * period, end, STEPS):
                t = first + tl.arange(0, STEPS)
                mask = (outer < BROAD)[:, None] & (t < cells)[None, :]
                image = tl.load(
                    images + (item * room + t[None, :]) * BROAD + outer[:, None], mask, 0.0
                )
                values = _shifted(own, t, t % period, dh, dw, period, length, inner, NARROW)
                total = tl.dot(image, values, total, input_precision=PRECISION)
    inside = (outer < BROAD)[:, None] & (inner < NARROW)[None, :]
    tl.store(out + (slot * BROAD + outer[:, None]) * NARROW + inner[None, :], total, inside)
