"""A panel's season, and the size of each series' usual change."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tsfast.data.gaps import interpolated, mean_of_known
from tsfast.data.panel import Panel
from tsfast.data.windows import Rows, cut, spread_evenly

_MINUTE, _DAY = 60, 86_400
_CELLS_AT_ONCE = 1 << 21
_CONSTANT_SCALE = 1e-9  # Too small to show in a constant series' forecast.


def season_of(panel: Panel) -> int:
    """From the step, or without dates from the data; 1 if the series do not cover it twice."""
    step, longest = panel.step, int(np.median(panel.lengths)) // 2
    if step.seconds is None:
        return _repeating_lag(panel, longest)
    if step.unit == "business day":
        cycles = [5.0 * _DAY]
    else:
        cycles = [_MINUTE] * (step.seconds < 10) + [_DAY, 7 * _DAY, 365.25 * _DAY]
    season = next((round(c / step.seconds) for c in cycles if c >= 2 * step.seconds), 1)
    return season if season <= longest else 1


def _repeating_lag(panel: Panel, longest: int) -> int:
    """The first lag at which changes repeat nearly as well as at any, if they clearly do."""
    series = spread_evenly(len(panel.starts), 50)
    length = min(2 * longest, 4096)
    if length < 8:
        return 1
    ends = panel.ends[series]
    windows = cut(panel.values[:, :50], ends - length, length, panel.starts[series], ends)
    changes = np.diff(interpolated(windows, 0), axis=1)
    changes -= changes.mean(1, keepdims=True)
    products = np.fft.irfft(abs(np.fft.rfft(changes, 2 * length, 1)) ** 2, axis=1)[:, : length // 2]
    likeness = (products / np.where(products[:, :1] > 0, products[:, :1], np.inf)).mean((0, 2))
    peaks = 1 + np.flatnonzero((likeness[1:-1] > likeness[:-2]) & (likeness[1:-1] >= likeness[2:]))
    strong = peaks[likeness[peaks] >= max(0.3, 0.8 * likeness[peaks].max(initial=0))]
    return int(strong[0]) if len(strong) else 1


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


def levels_and_scales(
    values: NDArray[np.float64], starts: Rows, ends: Rows, season: int | None = None
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """[series, channel]: the mean, which is NaN where there is no value, and a positive scale.

    The scale is the mean absolute change over a `season`, as in MASE, or else the deviation.
    """
    levels, scales = np.empty((2, len(starts), values.shape[1]))
    for some, series in _each_stretch(values, starts, ends):
        levels[some] = level = mean_of_known(series)
        scale = np.sqrt(mean_of_known(np.square(series - level[:, None])))
        if season is not None:  # An exactly periodic series changes by nothing but rounding.
            scale = np.fmax(
                mean_of_known(abs(series[:, season:] - series[:, :-season])), scale / 100
            )
        varies = np.fmax.reduce(series, 1) > np.fmin.reduce(series, 1)
        scales[some] = np.where(
            varies, scale, _CONSTANT_SCALE * np.where(abs(level) > 0, abs(level), 1)
        )
    return levels, scales
