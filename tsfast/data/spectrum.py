"""The periods at which a panel's series repeat."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d, median_filter
from scipy.signal import detrend

from tsfast.data.gaps import interpolated
from tsfast.data.panel import Panel
from tsfast.data.steps import Step
from tsfast.data.windows import cut, spread_evenly

_SHORTEST, _MOST_CELLS = 8, 1 << 22
_PADDING = 4  # Bins for each that the length gives, so that a period need not divide it.
_LEAST_PROMINENCE = 3


@dataclass(frozen=True, eq=False)
class Spectrum:
    series: NDArray[np.float64]
    """[series, time, channel]: the newest rows, without trend or gaps, at unit deviation."""
    amplitudes: NDArray[np.float64]
    """Of a sine at each of `periods`, averaged over series and channels."""
    periods: NDArray[np.float64]
    step: Step

    @classmethod
    def of(cls, panel: Panel) -> "Spectrum":
        channels = len(panel.channels)
        length = min(int(np.median(panel.lengths)), max(_MOST_CELLS // channels, 1024))
        if length < _SHORTEST:
            raise ValueError(f"the series have {length} rows, but {_SHORTEST} are needed")
        long = np.flatnonzero(panel.lengths >= length)
        ends = panel.ends[
            long[spread_evenly(len(long), max(1, _MOST_CELLS // (length * channels)))]
        ]
        series = interpolated(cut(panel.values, ends - length, length, ends - length, ends), 0)
        series = series - series[:, :1]
        rest = detrend(series, 1)
        spread = rest.std(1, keepdims=True)
        rest /= np.where(spread > 1e-9 * abs(series).max(1, keepdims=True), spread, np.inf)
        taper = np.hanning(length + 2)[1:-1, None]
        waves = np.fft.rfft(rest * taper, _PADDING * length, 1)[:, 2 * _PADDING :]
        bins = 2 * _PADDING + np.arange(waves.shape[1])
        return cls(
            rest, 2 * abs(waves).mean((0, 2)) / taper.sum(), _PADDING * length / bins, panel.step
        )

    def dominant(self, count: int) -> pd.DataFrame:
        """The highest peaks that stand clear of their surroundings, as a slow drift's do not."""
        height = self.amplitudes
        around = median_filter(height, 15 * _PADDING + 1, mode="nearest")
        peak = (height == maximum_filter1d(height, 6 * _PADDING + 1)) & (
            height > _LEAST_PROMINENCE * around
        )
        peaks = np.flatnonzero(peak & (height > 1e-2 * height.max()))
        peaks = peaks[np.argsort(-height[peaks], kind="stable")[:count]]
        periods = np.zeros(0)
        for exact in self.periods[peaks]:
            # A multiple of a stronger period, or a whole number, wherever that fits as well.
            neat = [max(round(exact / unit), 1) * unit for unit in (*periods[periods % 1 == 0], 1)]
            close = (
                each for each in neat if abs(1 / exact - 1 / each) * self.series.shape[1] < 0.5
            )
            periods = np.append(periods, next(close, exact.round(2)))
        table = pd.DataFrame({"period": periods, "amplitude": height[peaks].round(4)})
        if self.step.unit in ("ns", "day"):
            table.insert(1, "duration", pd.to_timedelta(periods * (self.step.seconds or 0), "s"))
        return table
