"""The small layers between fused kernels. Products are ours, since NumPy's start threads."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsfast import native
from tsfast.native import buffers
from tsfast.runtime.networks.weights import Floats

EPSILON = 1e-5


def activations(shape: tuple[int, ...]) -> Floats:
    large = math.prod(shape) >= buffers.SMALLEST
    return buffers.pooled(shape) if large else np.empty(shape, np.float32)


def multiply_each(a: Floats, b: Floats, threads: int) -> Floats:
    """`a @ b`, for a matrix and a batch of them."""
    out = np.empty((len(b), len(a), b.shape[2]), np.float32)
    native.kernels().multiply_each(a, b, out, threads)
    return out


class Linear:
    """On the last axis, for many rows of few features."""

    def __init__(self, weight: Floats, bias: Floats | None, threads: int) -> None:
        self._weight, self._bias, self._threads = weight.T.copy()[None], bias, threads

    def __call__(self, x: Floats) -> Floats:
        y = multiply_each(x.reshape(-1, x.shape[-1]), self._weight, self._threads)
        if self._bias is not None:
            y += self._bias
        return y.reshape(*x.shape[:-1], y.shape[2])


def wide_linear(x: Floats, weight: Floats, bias: Floats, threads: int) -> Floats:
    """For rows of many features."""
    out = np.empty((len(x), len(weight)), np.float32)
    native.kernels().linear(x, weight, bias, out, threads)
    return out


def gelu_(x: Floats) -> Floats:
    """In place, as is the next, on a contiguous array."""
    native.kernels().activate(flat := x.reshape(-1), None, False, 0, None, flat, 1)
    return x


def layer_norm_(x: Floats, weight: Floats, bias: Floats) -> Floats:
    rows = x.reshape(-1, x.shape[-1])
    native.kernels().layer_norm(rows, None, None, 0, weight, EPSILON, bias, rows, 1)
    return x


def standardise(x: Floats, threads: int) -> tuple[Floats, Floats, Floats]:
    """[batch, channels, time], and the means and deviations as [batch, 1, channels]."""
    count, length, channels = x.shape
    out = np.empty((count, channels, length), np.float32)
    mean, deviation = np.empty((2, count, 1, channels), np.float32)
    native.kernels().standardise(x, EPSILON, out, mean, deviation, threads)
    return out, mean, deviation


def observed_cells(x: Floats, mask: Floats | None) -> NDArray[np.bool_]:
    return ~np.isnan(x) if mask is None else ~np.isnan(x) & (mask != 0)


def standardise_observed(x: Floats, observed: NDArray[np.bool_]) -> tuple[Floats, Floats, Floats]:
    """As `standardise`, from the observed cells alone. The others become zero."""
    count: Any = np.maximum(observed.sum(1, np.float32, keepdims=True), 1)
    mean: Any = np.where(observed, x, 0).sum(1, keepdims=True) / count
    centred: Any = np.where(observed, x - mean, 0)
    deviation = np.sqrt(np.square(centred).sum(1, keepdims=True) / count + EPSILON)
    return time_last(centred / deviation), mean, deviation


def time_last(x: Floats) -> Floats:
    return np.ascontiguousarray(x.transpose(0, 2, 1))
