"""A figure of how series repeat. Importing this needs matplotlib."""

import numpy as np
import torch

from tsfast.data.spectrum import Spectrum
from tsfast.data.windows import spread_evenly
from tsfast.estimators.plots import Figure
from tsfast.ops import fold, select_periods

_MOST_IMAGES, _MOST_ROWS, _MOST_WINDOWS = 3, 60, 2000


def plot_periods(spectrum: Spectrum, periods: list[float], top: int, window: int | None) -> Figure:
    """The spectrum, the periods that TimesNet would choose in each window, and folded images."""
    series = torch.from_numpy(spectrum.series).float()
    count, length, channels = series.shape
    window = min(window or int(np.clip(4 * max(periods[:1], default=24), 16, 2048)), length)
    most = max(1, min(_MOST_WINDOWS, (1 << 24) // (window * channels)))
    own, first = np.divmod(spread_evenly(count * (length - window + 1), most), length - window + 1)
    chosen = select_periods(series[own[:, None], first[:, None] + np.arange(window)], top, True)[0]
    values, counts = np.unique(chosen, return_counts=True)

    folds = list(dict.fromkeys(map(round, periods)))[:_MOST_IMAGES] or [
        int(values[counts.argmax()])
    ]
    figure = Figure(figsize=(11, 7), layout="constrained")
    grid = figure.add_gridspec(2)
    upper, lower = (figure.add_subfigure(grid[row]) for row in (0, 1))
    left, right = upper.subplots(1, 2)
    left.semilogx(spectrum.periods, spectrum.amplitudes, "0.3", linewidth=0.8)
    for period in periods:
        height = spectrum.amplitudes[abs(spectrum.periods - period).argmin()]
        left.annotate(f"{period:g}", (period, height), ha="center", va="bottom", color="tab:blue")
    left.set(title="Spectrum", xlabel="period, in steps", ylabel="amplitude, in deviations")
    right.vlines(values, 0, counts / counts.sum(), linewidth=3)
    right.set(
        title=f"Top {top} periods of windows of {window}", xlabel="period, in steps", ylabel="share"
    )
    right.set_xscale("log")
    for axis in (left, right):
        axis.spines[["top", "right"]].set_visible(False)
        axis.set_ylim(0)
    for axis, period in zip(np.ravel(lower.subplots(1, len(folds))), folds, strict=True):
        rows = min(length // period, _MOST_ROWS)
        image = fold(series[:1, length - rows * period :, :1], period)[0, 0]
        axis.imshow(image.numpy(), aspect="auto", cmap="RdBu_r", interpolation="nearest")
        axis.set(
            title=f"First series, folded at {period}", xlabel="step in the period", ylabel="period"
        )
    return figure
