"""A panel's season."""

import numpy as np

from tsfast.data.gaps import interpolated
from tsfast.data.panel import Panel
from tsfast.data.windows import cut, spread_evenly

_MINUTE, _DAY = 60, 86_400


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
