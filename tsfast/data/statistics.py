"""Each series' level, and the size of its usual change."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tsfast.data.gaps import mean_of_known
from tsfast.data.windows import Rows, cut

LEAST_SHARE = 0.01
"""Of the deviation, for a scale: an exactly periodic series changes by nothing but rounding."""
CONSTANT_SCALE = 1e-9
"""Of a constant series' level: too small to show in its forecast."""

_CELLS_AT_ONCE = 1 << 21


def window_statistics(
    windows: NDArray[np.float64], season: int | None = None
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """[window, channel]: the mean, which is NaN where there is no value, and a positive scale.

    The scale is the mean absolute change over a `season`, as in MASE, or else the deviation.
    """
    level = mean_of_known(windows)
    scale = np.sqrt(mean_of_known(np.square(windows - level[:, None])))
    if season is not None:
        change = mean_of_known(abs(windows[:, season:] - windows[:, :-season]))
        scale = np.fmax(change, LEAST_SHARE * scale)
    varies = np.fmax.reduce(windows, 1) > np.fmin.reduce(windows, 1)
    return level, np.where(varies, scale, CONSTANT_SCALE * np.where(abs(level) > 0, abs(level), 1))


def levels_and_scales(
    values: NDArray[np.float64], starts: Rows, ends: Rows, season: int | None = None
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """`window_statistics` of series that lie end to end."""
    levels, scales = np.empty((2, len(starts), values.shape[1]))
    for some, series in _each_stretch(values, starts, ends):
        levels[some], scales[some] = window_statistics(series, season)
    return levels, scales


def mean_sizes(values: NDArray[np.float64], starts: Rows, ends: Rows) -> NDArray[np.float64]:
    """[series, channel]: the mean magnitude, or NaN."""
    return np.concatenate([mean_of_known(abs(s)) for _, s in _each_stretch(values, starts, ends)])


def _each_stretch(values: NDArray, starts: Rows, ends: Rows) -> Iterator[tuple[slice, NDArray]]:
    """Some series at a time, as [series, time, channel] padded with NaN, in bounded memory."""
    first, lengths = 0, np.maximum(ends - starts, 1)
    while first < len(starts):
        ahead = lengths[first : first + 1 + _CELLS_AT_ONCE // (lengths[first] * values.shape[1])]
        cells = np.maximum.accumulate(ahead) * np.arange(1, len(ahead) + 1) * values.shape[1]
        some = slice(first, first + max(1, int(cells.searchsorted(_CELLS_AT_ONCE))))
        if some.stop == first + 1 and ends[first] > starts[first]:
            yield some, values[None, starts[first] : ends[first]]
        else:
            yield (
                some,
                cut(values, starts[some], int(lengths[some].max()), starts[some], ends[some]),
            )
        first = some.stop
