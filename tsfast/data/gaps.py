"""Arrays [..., time, channel] with NaN for missing values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def mean_of_known(values: NDArray) -> NDArray:
    """Over time. NaN where there is no value."""
    known = ~np.isnan(values)
    count = known.sum(-2)
    return np.where(known, values, 0).sum(-2) / np.where(count > 0, count, np.nan)


def nearest_known(values: NDArray) -> tuple[NDArray, NDArray]:
    """The steps of the values before and after each cell. Past an end, both are the nearest."""
    length, missing = values.shape[-2], np.isnan(values)
    steps = np.arange(length, dtype=np.int32)[:, None]
    before = np.maximum.accumulate(np.where(missing, -1, steps), -2)
    after = np.flip(np.minimum.accumulate(np.flip(np.where(missing, length, steps), -2), -2), -2)
    before = np.where(before < 0, np.minimum(after, length - 1), before)
    return before, np.where(after == length, before, after)


def interpolated(values: NDArray, fallback: Any) -> NDArray:
    """With straight lines across gaps, and the nearest value beyond the ends.

    A channel with no value at all takes `fallback`, which broadcasts against the values.
    """
    missing = np.isnan(values)
    if not missing.any():
        return values
    before, after = nearest_known(values)
    first, last = (np.take_along_axis(values, steps, -2) for steps in (before, after))
    share = (np.arange(values.shape[-2])[:, None] - before) / np.maximum(after - before, 1)
    lines = first + (last - first) * share
    return np.where(missing, np.where(np.isnan(lines), fallback, lines), values).astype(
        values.dtype, copy=False
    )


def carried_forward(values: NDArray, fallback: Any) -> NDArray:
    """With the last value across gaps, and the first one before it."""
    last = np.take_along_axis(values, nearest_known(values)[0], -2)
    return np.where(np.isnan(last), fallback, last)


RULES = {"last_value": carried_forward, "linear_interpolation": interpolated}
"""The imputers that learn nothing, by their names among the models."""
