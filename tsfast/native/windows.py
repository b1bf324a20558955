"""Window features of NumPy arrays, and the plan that every back end's kernel follows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsfast import native
from tsfast.native.backends import numba_kernels

STATISTICS = ("mean", "deviation", "slope")


def checked_windows(windows: Any, length: int) -> NDArray[np.int64]:
    windows = np.asarray(windows)
    if windows.ndim != 2 or windows.shape[1] != 2:
        raise ValueError(f"windows must have shape [count, 2], not {list(windows.shape)}")
    if windows.dtype.kind not in "iu":
        raise TypeError(f"windows must hold integers, not {windows.dtype}")
    start, end = windows.T
    wrong = (start < 0) | (start >= end) | (end > length)
    if wrong.any():
        at = wrong.argmax()
        raise ValueError(
            f"window {at} is [{start[at]}, {end[at]}), but a series of {length} steps "
            f"needs 0 <= start < end <= {length}"
        )
    return windows.astype(np.int64, copy=False)


def plan_windows(windows: Any, length: int) -> NDArray[np.int64]:
    """Rows of (pivot, start, end, number), sorted by pivot.

    A window's pivot is the multiple of the highest power of two among its steps after the first.
    Scanning outwards from every pivot then visits each step at most log2(length) times.
    """
    start, end = checked_windows(windows, length).T
    last = end - 1
    level = np.maximum(np.frexp(start ^ last)[1] - 1, 0)
    pivot = last >> level << level
    order = pivot.argsort()
    plan = np.empty((len(order), 4), np.int64)
    plan[:, 0], plan[:, 1], plan[:, 2], plan[:, 3] = pivot[order], start[order], end[order], order
    return plan


def compute_features(
    x: Any, plan: NDArray[np.int64], out: Any, transposed: bool, backend: str, threads: int
) -> None:
    """From `x` [rows, channels, time], fills `out` [rows, features] or its transpose."""
    kernels = native.kernels() if backend == "cpp" else numba_kernels("windows")
    kernels.window_features(x, plan, out, transposed, threads)
