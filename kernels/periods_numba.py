"""Ranking an amplitude spectrum, and the chosen amplitudes' gradient."""

import numpy as np
from numpy.typing import NDArray

from tsfast.kernels.numba_support import kernel


@kernel
def strongest_frequencies(
    spectrum: NDArray, per_sample: bool, floor: float, amplitudes: NDArray, frequencies: NDArray
) -> None:
    batch, bins = spectrum.shape
    finite, pooled = np.ones(batch, np.bool_), np.zeros(bins)
    for sample in range(batch):
        peak = 0.0
        for value in spectrum[sample]:
            peak = max(peak, value)
            finite[sample] &= np.isfinite(value)
        for f in range(bins):
            if not finite[sample] or spectrum[sample, f] < floor * peak:
                spectrum[sample, f] = 0
            pooled[f] += spectrum[sample, f]
    scores = np.empty(bins)
    for sample in range(batch):
        for f in range(bins):
            scores[f] = spectrum[sample, f] if per_sample else pooled[f]
        for i in range(frequencies.shape[1]):
            best = 1 + scores[1:].argmax()  # The first of equals.
            scores[best] = -1
            frequencies[sample, i] = best
            amplitudes[sample, i] = spectrum[sample, best] if finite[sample] else np.nan


@kernel
def amplitudes_backward(
    x: NDArray, amplitudes: NDArray, frequencies: NDArray, gradient: NDArray, out: NDArray
) -> None:
    batch, length, channels = x.shape
    cosines, sines = np.empty(length), np.empty(length)
    for t in range(length):
        cosines[t], sines[t] = np.cos(2 * np.pi * t / length), np.sin(2 * np.pi * t / length)
    out[:] = 0
    for sample in range(batch):
        for i in range(frequencies.shape[1]):
            if amplitudes[sample, i] == 0:
                continue
            re, im = np.zeros(channels), np.zeros(channels)
            for t in range(length):
                phase = t * frequencies[sample, i] % length
                for c in range(channels):
                    re[c] += x[sample, t, c] * cosines[phase]
                    im[c] += x[sample, t, c] * sines[phase]
            for c in range(channels):
                magnitude = np.hypot(re[c], im[c])
                share = gradient[sample, i] / (channels * magnitude) if magnitude != 0 else 0.0
                re[c] *= share
                im[c] *= share
            for t in range(length):
                phase = t * frequencies[sample, i] % length
                for c in range(channels):
                    out[sample, t, c] += re[c] * cosines[phase] + im[c] * sines[phase]
