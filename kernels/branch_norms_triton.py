"""ModernTCN's three BatchNorms: one on each depthwise branch, and one on their sum.

`branches` is [2, batch, variables, features, tokens]. The first two norms have a channel for each
variable and feature, and the third for each feature. All three are one affine map of the branches,
which follows from their means, variances and covariance. A program has one channel.
"""

import triton
import triton.language as tl
from torch import Tensor

from tsfast.kernels.triton_support import launch, program, tile_for

_BLOCK = tl.constexpr(1024)


def normalise(
    branches: Tensor, norms: list[Tensor], epsilons: list[float], outputs: list[Tensor]
) -> None:
    """`norms` is each weight and bias in turn. Fills the result, its statistics and the moments."""
    channels, layout = _layout(branches)
    launch(_moments, channels, branches, outputs[2], layout)
    given = tuple(norms), tuple(epsilons), layout, tile_for(branches.shape[2])
    launch(_apply, channels, branches, *outputs, *given)


def normalise_backward(
    branches: Tensor,
    norms: list[Tensor],
    epsilons: list[float],
    moments: Tensor,
    gradient: Tensor,
    into: list[Tensor],
) -> None:
    channels, layout = _layout(branches)
    sums = moments.new_empty((3, channels))
    launch(_sums, channels, branches, gradient, moments, sums, layout)
    given = tuple(norms), tuple(epsilons), layout, tile_for(branches.shape[2])
    launch(_apply_backward, channels, branches, gradient, moments, sums, tuple(into), *given)


def fold(
    kernels: list[Tensor], norms: list[list[Tensor]], epsilons: list[float], out: list[Tensor]
) -> None:
    """On running statistics, the one kernel and bias that the branches and norms equal."""
    sizes, size = tuple(kernel.shape[2] for kernel in kernels), out[0].shape[2]
    given = tuple(kernels), sizes, tuple(map(tuple, norms)), tuple(epsilons), len(norms[2][0])
    launch(_fold, len(out[0]), *out, *given, size, tile_for(size))


def _layout(branches: Tensor) -> tuple[int, tuple[int, ...]]:
    _, batch, variables, features, tokens = branches.shape
    layout = batch * tokens, tokens, variables, features, branches.numel() // 2
    return variables * features, layout


@triton.jit
def _values(branches: tl.tensor, first: tl.tensor, means: tl.tensor, layout: tl.tensor) -> tuple:
    """Where a block of the channel's values lies, and those of both branches less `means`."""
    i = first + tl.arange(0, _BLOCK)
    at = ((i // layout[1]).to(tl.int64) * layout[2] * layout[3] + program()) * layout[1]
    at, inside = at + i % layout[1], i < layout[0]
    a = tl.load(branches + at, inside).to(tl.float32) - means[0]
    b = tl.load(branches + at + layout[4], inside).to(tl.float32) - means[1]
    return at, inside, tl.where(inside, a, 0.0), tl.where(inside, b, 0.0)


@triton.jit
def _moments(branches: tl.tensor, moments: tl.tensor, layout: tl.tensor) -> None:
    """[5, channel]: two means, two variances and the covariance."""
    zeros, at, channels = tl.zeros((_BLOCK,), tl.float32), moments + program(), tl.num_programs(0)
    sum_a, sum_b, aa, bb, ab = zeros, zeros, zeros, zeros, zeros
    for first in range(0, layout[0], _BLOCK):
        _, _, a, b = _values(branches, first, (0.0, 0.0), layout)
        sum_a, sum_b = sum_a + a, sum_b + b
    means = tl.sum(sum_a) / layout[0], tl.sum(sum_b) / layout[0]
    for first in range(0, layout[0], _BLOCK):
        _, _, a, b = _values(branches, first, means, layout)
        aa, bb, ab = aa + a * a, bb + b * b, ab + a * b
    tl.store(at, means[0])
    tl.store(at + channels, means[1])
    tl.store(at + 2 * channels, tl.sum(aa) / layout[0])
    tl.store(at + 3 * channels, tl.sum(bb) / layout[0])
    tl.store(at + 4 * channels, tl.sum(ab) / layout[0])


@triton.jit
def _read(values: tl.tensor, channel: tl.tensor, row: tl.constexpr = 0) -> tl.tensor:
    return tl.load(values + row * tl.num_programs(0) + channel).to(tl.float32)


@triton.jit
def _first_two(
    moments: tl.tensor, norms: tl.tensor, epsilons: tl.tensor, channel: tl.tensor
) -> tuple:
    """Each branch's inverse deviation and gain, and the mean of their normalised sum and its
    covariance with each branch."""
    aa, bb, ab = _read(moments, channel, 2), _read(moments, channel, 3), _read(moments, channel, 4)
    inverse = 1 / tl.sqrt(aa + epsilons[0]), 1 / tl.sqrt(bb + epsilons[1])
    gains = _read(norms[0], channel) * inverse[0], _read(norms[2], channel) * inverse[1]
    covariances = gains[0] * aa + gains[1] * ab, gains[0] * ab + gains[1] * bb
    return inverse, gains, _read(norms[1], channel) + _read(norms[3], channel), covariances


@triton.jit
def _third(
    moments: tl.tensor,
    norms: tl.tensor,
    epsilons: tl.tensor,
    layout: tl.tensor,
    VARIABLES: tl.constexpr,
) -> tuple:
    """The channels of this program's feature, each one's part in a mean over them, their gains
    and means, and the feature's own mean and variance."""
    variable = tl.arange(0, VARIABLES)
    siblings = variable % layout[2] * layout[3] + program() % layout[3]
    part = tl.where(variable < layout[2], 1.0 / layout[2], 0.0)
    _, gains, means, covariances = _first_two(moments, norms, epsilons, siblings)
    mean = tl.sum(part * means)
    variances = tl.maximum(gains[0] * covariances[0] + gains[1] * covariances[1], 0.0)
    variance = tl.sum(part * (variances + (means - mean) * (means - mean)))
    return siblings, part, gains, means, mean, variance


@triton.jit
def _apply(
    branches: tl.tensor,
    out: tl.tensor,
    statistics: tl.tensor,
    moments: tl.tensor,
    norms: tl.tensor,
    epsilons: tl.tensor,
    layout: tl.tensor,
    VARIABLES: tl.constexpr,
) -> None:
    channel, channels, feature = program(), tl.num_programs(0), program() % layout[3]
    _, gains, own_mean, _ = _first_two(moments, norms, epsilons, channel)
    _, _, _, _, mean, variance = _third(moments, norms, epsilons, layout, VARIABLES)
    gain = _read(norms[4], feature) / tl.sqrt(variance + epsilons[2])
    shift = _read(norms[5], feature) + gain * (own_mean - mean)
    means = _read(moments, channel), _read(moments, channel, 1)
    for first in range(0, layout[0], _BLOCK):
        at, inside, a, b = _values(branches, first, means, layout)
        tl.store(out + at, gain * (gains[0] * a + gains[1] * b) + shift, inside)
    count, second_row = tl.cast(layout[0], tl.float32), statistics + 2 * channels + layout[3]
    for i in tl.static_range(2):
        unbiased = _read(moments, channel, 2 + i) * count / (count - 1)
        tl.store(statistics + i * channels + channel, means[i])
        tl.store(second_row + i * channels + channel, unbiased)
    if channel == feature:
        count *= layout[2]
        tl.store(statistics + 2 * channels + feature, mean)
        tl.store(second_row + 2 * channels + feature, variance * count / (count - 1))


@triton.jit
def _sums(
    branches: tl.tensor, gradient: tl.tensor, moments: tl.tensor, sums: tl.tensor, layout: tl.tensor
) -> None:
    """[3, channel]: the gradient's mean, and its covariance with each branch."""
    zeros, means = (
        tl.zeros((_BLOCK,), tl.float32),
        (_read(moments, program()), _read(moments, program(), 1)),
    )
    alone, with_a, with_b = zeros, zeros, zeros
    for first in range(0, layout[0], _BLOCK):
        at, inside, a, b = _values(branches, first, means, layout)
        given = tl.load(gradient + at, inside, 0.0).to(tl.float32)
        alone, with_a, with_b = alone + given, with_a + given * a, with_b + given * b
    tl.store(sums + program(), tl.sum(alone) / layout[0])
    tl.store(sums + program() + tl.num_programs(0), tl.sum(with_a) / layout[0])
    tl.store(sums + program() + 2 * tl.num_programs(0), tl.sum(with_b) / layout[0])


@triton.jit
def _apply_backward(
    branches: tl.tensor,
    gradient: tl.tensor,
    moments: tl.tensor,
    sums: tl.tensor,
    into: tl.tensor,
    norms: tl.tensor,
    epsilons: tl.tensor,
    layout: tl.tensor,
    VARIABLES: tl.constexpr,
) -> None:
    """A norm's backward pass takes from a gradient its mean, and its part along the norm's output.
    All gradients but the branches' are found as means, and stored as sums."""
    channel, feature, count = program(), program() % layout[3], tl.cast(layout[0], tl.float32)
    siblings, part, gains, means, mean, variance = _third(
        moments, norms, epsilons, layout, VARIABLES
    )
    third, alone = 1 / tl.sqrt(variance + epsilons[2]), _read(sums, siblings)
    along = gains[0] * _read(sums, siblings, 1) + gains[1] * _read(sums, siblings, 2)
    of_weight = third * tl.sum(part * (along + (means - mean) * alone))
    of_bias = tl.sum(part * alone)
    if channel == feature:
        tl.store(into[5] + feature, of_weight * count * layout[2])
        tl.store(into[6] + feature, of_bias * count * layout[2])

    inverse, own_gains, own_mean, covariances = _first_two(moments, norms, epsilons, channel)
    gain, slope, level = _read(norms[4], feature) * third, of_weight * third, _read(sums, channel)
    with_a = gain * (_read(sums, channel, 1) - slope * covariances[0])
    with_b = gain * (_read(sums, channel, 2) - slope * covariances[1])
    of_shift = gain * (level - of_bias - slope * (own_mean - mean)) * count
    tl.store(into[1] + channel, with_a * inverse[0] * count)
    tl.store(into[2] + channel, of_shift)
    tl.store(into[3] + channel, with_b * inverse[1] * count)
    tl.store(into[4] + channel, of_shift)
    centres = _read(moments, channel), _read(moments, channel, 1)
    for first in range(0, layout[0], _BLOCK):
        at, inside, a, b = _values(branches, first, centres, layout)
        given = tl.load(gradient + at, inside).to(tl.float32)
        of_sum = gain * (given - level - slope * (own_gains[0] * a + own_gains[1] * b))
        of_a = own_gains[0] * (of_sum - a * with_a * inverse[0] * inverse[0])
        of_b = own_gains[1] * (of_sum - b * with_b * inverse[1] * inverse[1])
        tl.store(into[0] + at, of_a, inside)
        tl.store(into[0] + at + layout[4], of_b, inside)


@triton.jit
def _affine(norm: tl.tensor, epsilon: tl.tensor, channel: tl.tensor) -> tuple:
    if len(norm) == 4:
        gain = _read(norm[0], channel) / tl.sqrt(_read(norm[3], channel) + epsilon)
        return gain, _read(norm[1], channel) - gain * _read(norm[2], channel)
    elif len(norm) == 1:
        return 1.0, _read(norm[0], channel)
    else:
        return 1.0, 0.0


@triton.jit
def _fold(
    kernel: tl.tensor,
    bias: tl.tensor,
    kernels: tl.tensor,
    sizes: tl.tensor,
    norms: tl.tensor,
    epsilons: tl.tensor,
    features: tl.tensor,
    size: tl.tensor,
    TAPS: tl.constexpr,
) -> None:
    channel, tap = program(), tl.arange(0, TAPS)
    last_gain, total_shift = _affine(norms[2], epsilons[2], channel % features)
    total = tl.zeros((TAPS,), tl.float32)
    for i in tl.static_range(len(kernels)):
        gain, shift = _affine(norms[i], epsilons[i], channel)
        own = tap - (size - 1) // 2 + (sizes[i] - 1) // 2
        taps = tl.load(kernels[i] + channel * sizes[i] + own, (own >= 0) & (own < sizes[i]), 0.0)
        total += last_gain * gain * taps.to(tl.float32)
        total_shift += last_gain * shift
    tl.store(kernel + channel * size + tap, total, tap < size)
    tl.store(bias + channel, total_shift)
