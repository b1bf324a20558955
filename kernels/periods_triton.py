"""Period selection: a DFT as matrix products, the ranking, and the amplitudes' gradient."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from tsfast.kernels.triton_support import launch, pieces, program

_FREQUENCIES = tl.constexpr(16)
_STEPS = tl.constexpr(64)
_CHANNELS = tl.constexpr(32)
_BINS = tl.constexpr(256)


def amplitude_spectrum(x: Tensor) -> Tensor:
    batch, length, channels = x.shape
    spectrum = x.new_empty((batch, length // 2 + 1), dtype=torch.float32)
    tiles = pieces(spectrum.shape[1], _FREQUENCIES.value)
    launch(_spectrum, batch * tiles, x, spectrum, length, channels, tiles)
    return spectrum


def strongest_frequencies(
    spectrum: Tensor, length: int, per_sample: bool, floor: float, outputs: list[Tensor]
) -> None:
    """Fills the amplitudes, frequencies and periods. Overwrites `spectrum`."""
    (batch, bins), k = spectrum.shape, outputs[0].shape[1]
    poison = spectrum.new_empty(batch)
    launch(_clean, batch, spectrum, poison, bins, floor)
    scores, stride = (spectrum, bins) if per_sample else (spectrum.sum(0), 0)
    launch(_rank, batch, spectrum, scores, poison, *outputs, stride, bins, length, k)


def amplitudes_backward(
    x: Tensor, amplitudes: Tensor, frequencies: Tensor, gradient: Tensor, out: Tensor
) -> None:
    (batch, length, channels), k = x.shape, frequencies.shape[1]
    waves = x.new_empty((batch, k, channels, 2), dtype=torch.float32)
    programs, sizes = batch * pieces(channels, _CHANNELS.value), (length, channels, k)
    launch(_wave_gradients, programs, x, amplitudes, frequencies, gradient, waves, *sizes)
    launch(_add_waves, programs * pieces(length, _STEPS.value), waves, frequencies, out, *sizes)


@triton.jit
def _twiddles(turns: tl.tensor, length: tl.tensor) -> tuple:
    """The cosine and sine of 2 pi turns / length, reduced in integers to keep their precision."""
    phase = turns % length
    angle = tl.where(2 * phase > length, phase - length, phase) * (6.283185307179586 / length)
    return tl.cos(angle), tl.sin(angle)


@triton.jit
def _transform(
    series: tl.tensor,
    frequency: tl.tensor,
    channel: tl.tensor,
    length: tl.tensor,
    channels: tl.tensor,
) -> tuple:
    """The two parts [frequency, channel] of one sample's DFT, and its magnitude."""
    re = tl.zeros((_FREQUENCIES, _CHANNELS), tl.float32)
    im = tl.zeros((_FREQUENCIES, _CHANNELS), tl.float32)
    for first in range(0, length, _STEPS):
        t = first + tl.arange(0, _STEPS).to(tl.int64)
        inside = (t < length)[:, None] & (channel < channels)[None, :]
        x = tl.load(series + t[:, None] * channels + channel[None, :], inside, 0.0).to(tl.float32)
        cosine, sine = _twiddles(frequency[:, None] * t[None, :], length)
        re = tl.dot(cosine, x, re, input_precision="ieee")
        im = tl.dot(sine, x, im, input_precision="ieee")
    size = tl.abs(re) + tl.abs(im)  # Squaring the parts themselves could overflow.
    unit = tl.where(size == 0, 1.0, size)
    return re, im, size * tl.sqrt((re / unit) * (re / unit) + (im / unit) * (im / unit))


@triton.jit
def _spectrum(
    x: tl.tensor, spectrum: tl.tensor, length: tl.tensor, channels: tl.tensor, tiles: tl.tensor
) -> None:
    sample, bins = program() // tiles, length // 2 + 1
    frequency = program() % tiles * _FREQUENCIES + tl.arange(0, _FREQUENCIES)
    total = tl.zeros((_FREQUENCIES,), tl.float32)
    for first in range(0, channels, _CHANNELS):
        channel = first + tl.arange(0, _CHANNELS)
        _, _, size = _transform(
            x + sample * length * channels, frequency, channel, length, channels
        )
        total += tl.sum(size, 1)
    tl.store(spectrum + sample * bins + frequency, total / channels, frequency < bins)


@triton.jit
def _clean(spectrum: tl.tensor, poison: tl.tensor, bins: tl.tensor, floor: tl.tensor) -> None:
    """Zeroes the noise, and all of a sample that is not finite, whose `poison` is then NaN."""
    row = spectrum + program() * bins
    peaks, zeros = tl.zeros((_BINS,), tl.float32), tl.zeros((_BINS,), tl.float32)
    for first in range(0, bins, _BINS):
        at = first + tl.arange(0, _BINS)
        value = tl.load(row + at, at < bins, 0.0)
        peaks, zeros = tl.maximum(peaks, value), zeros + value * 0
    zero = tl.sum(zeros, 0)
    least = floor * tl.max(peaks, 0) + zero
    tl.store(poison + program(), zero)
    for first in range(0, bins, _BINS):
        at = first + tl.arange(0, _BINS)
        value = tl.load(row + at, at < bins, 0.0)
        tl.store(row + at, tl.where(value >= least, value, 0.0), at < bins)


@triton.jit
def _rank(
    spectrum: tl.tensor,
    scores: tl.tensor,
    poison: tl.tensor,
    amplitudes: tl.tensor,
    frequencies: tl.tensor,
    periods: tl.tensor,
    stride: tl.tensor,
    bins: tl.tensor,
    length: tl.tensor,
    k: tl.tensor,
) -> None:
    """A key is a score's bits over its negated frequency, so that ties go to the lower one."""
    sample = program()
    above = tl.full((), 0x7FFFFFFFFFFFFFFF, tl.int64)
    for i in range(k):
        best = tl.zeros((_BINS,), tl.int64)
        for first in range(1, bins, _BINS):
            at = first + tl.arange(0, _BINS)
            score = tl.abs(tl.load(scores + sample * stride + at, at < bins, 0.0))
            key = score.to(tl.int32, bitcast=True).to(tl.int64) << 32 | (0x7FFFFFFF - at)
            best = tl.maximum(best, tl.where((at < bins) & (key < above), key, 0))
        above = tl.max(best, 0)
        frequency = 0x7FFFFFFF - (above & 0x7FFFFFFF)
        amplitude = tl.load(spectrum + sample * bins + frequency) + tl.load(poison + sample)
        tl.store(amplitudes + sample * k + i, amplitude)
        tl.store(frequencies + sample * k + i, frequency)
        tl.store(periods + sample * k + i, length // frequency)


@triton.jit
def _wave_gradients(
    x: tl.tensor,
    amplitudes: tl.tensor,
    frequencies: tl.tensor,
    gradient: tl.tensor,
    waves: tl.tensor,
    length: tl.tensor,
    channels: tl.tensor,
    k: tl.tensor,
) -> None:
    """How much of each chosen frequency's cosine and sine each channel's gradient holds."""
    tiles = tl.cdiv(channels, _CHANNELS)
    sample, channel = program() // tiles, program() % tiles * _CHANNELS + tl.arange(0, _CHANNELS)
    for first in range(0, k, _FREQUENCIES):
        i = first + tl.arange(0, _FREQUENCIES)
        slot = sample * k + i
        frequency = tl.load(frequencies + slot, i < k, 0)
        series = x + sample * length * channels
        re, im, size = _transform(series, frequency, channel, length, channels)
        counts = (size != 0) & (tl.load(amplitudes + slot, i < k, 0.0) != 0)[:, None]
        share = tl.load(gradient + slot, i < k, 0.0)[:, None] / channels
        size = tl.where(counts, size, 1.0)
        to = waves + 2 * (slot[:, None] * channels + channel[None, :])
        inside = (i < k)[:, None] & (channel < channels)[None, :]
        tl.store(to, tl.where(counts, re / size * share, 0.0), inside)
        tl.store(to + 1, tl.where(counts, im / size * share, 0.0), inside)


@triton.jit
def _add_waves(
    waves: tl.tensor,
    frequencies: tl.tensor,
    out: tl.tensor,
    length: tl.tensor,
    channels: tl.tensor,
    k: tl.tensor,
) -> None:
    across, along = tl.cdiv(channels, _CHANNELS), tl.cdiv(length, _STEPS)
    channel = program() % across * _CHANNELS + tl.arange(0, _CHANNELS)
    t = program() // across % along * _STEPS + tl.arange(0, _STEPS)
    sample = program() // across // along
    total = tl.zeros((_STEPS, _CHANNELS), tl.float32)
    for slot in range(sample * k, (sample + 1) * k):
        cosine, sine = _twiddles(tl.load(frequencies + slot) * t, length)
        wave = waves + 2 * (slot * channels + channel)
        total += cosine[:, None] * tl.load(wave, channel < channels, 0.0)[None, :]
        total += sine[:, None] * tl.load(wave + 1, channel < channels, 0.0)[None, :]
    inside = (t < length)[:, None] & (channel < channels)[None, :]
    tl.store(out + (sample * length + t[:, None]) * channels + channel[None, :], total, inside)
