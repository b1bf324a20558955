"""Depthwise convolution with "same" padding, one zero-padded row at a time."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from tsfast.kernels.numba_support import SLIDING_OUTPUTS as _TILE
from tsfast.kernels.numba_support import add_sliding_product, in_parallel, kernel


def convolve(x: Tensor, taps: Tensor, before: int, out: Tensor, threads: int) -> None:
    """out[b, c, n] = sum_k taps[c, k] x[b, c, n + k - before]"""
    in_parallel(_convolve, x, taps, before, out, work=x.numel() * taps.shape[1], threads=threads)


def correlate(x: Tensor, gradient: Tensor, before: int, out: Tensor, threads: int) -> None:
    """out[c, k] = sum_bn gradient[b, c, n] x[b, c, n + k - before]"""
    in_parallel(
        _correlate, x, gradient, before, out, work=x.numel() * out.shape[1], threads=threads
    )


@kernel
def _convolve(x: NDArray, taps: NDArray, before: int, out: NDArray, part: int, parts: int) -> None:
    batch, channels, length = x.shape
    size = taps.shape[1]
    row, sums = np.zeros(length + size + _TILE, np.float32), np.empty(length + _TILE, np.float32)
    for index in range(batch * channels * part // parts, batch * channels * (part + 1) // parts):
        sample, c = divmod(index, channels)
        middle, source, target = row[before:], x[sample, c], out[sample, c]
        for n in range(length):
            middle[n], sums[n] = source[n], 0
        for n in range(0, length, _TILE):
            add_sliding_product((sums, n), (taps, c * size), (row, n), size)
        for n in range(length):
            target[n] = sums[n]


@kernel
def _correlate(x: NDArray, g: NDArray, before: int, out: NDArray, part: int, parts: int) -> None:
    batch, channels, length = x.shape
    size = out.shape[1]
    row, sums = np.zeros(length + size + _TILE, np.float32), np.empty(size + _TILE, np.float32)
    for c in range(channels * part // parts, channels * (part + 1) // parts):
        sums[:] = 0
        for sample in range(batch):
            middle, source = row[before:], x[sample, c]
            for n in range(length):
                middle[n] = source[n]
            for k in range(0, size, _TILE):
                add_sliding_product(
                    (sums, k), (g, (sample * channels + c) * length), (row, k), length
                )
        for k in range(size):
            out[c, k] = sums[k]
