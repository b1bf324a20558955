"""Figures of the estimators' results. Importing this needs matplotlib."""

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from tsfast.data.table import Table

try:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
    from matplotlib.figure import Figure
except ImportError as error:
    raise ImportError("plots need matplotlib: pip install matplotlib") from error

_MOST_PANELS = 12


def plot_forecast(table: Table, forecast: NDArray[np.float64], label: str, context: int) -> Figure:
    horizon, series = forecast.shape
    panels = min(series, _MOST_PANELS)
    past = slice(-3 * max(context, horizon), None)
    # From the last observation on, so that the two lines meet.
    ahead = table.times[-1:].append(table.future(horizon))
    figure = Figure(figsize=(10, 1.6 + 1.3 * panels), layout="constrained")
    axes = figure.subplots(panels, sharex=True, squeeze=False)[:, 0]
    for i, axis in enumerate(axes):
        axis.plot(table.times[past], table.values[past, i], "0.3", linewidth=1, label="observed")
        axis.plot(ahead, np.append(table.values[-1, i], forecast[:, i]), "tab:blue", label=label)
        axis.axvspan(ahead[0], ahead[-1], color="tab:blue", alpha=0.06, linewidth=0)
        axis.set_title(str(table.names[i]), loc="left", fontsize=10, parse_math=False)
        axis.spines[["top", "right"]].set_visible(False)
        axis.margins(x=0)
    if table.step is not None:
        zone = table.times[-1].tz
        axes[-1].xaxis.set_major_locator(locator := AutoDateLocator(zone))
        axes[-1].xaxis.set_major_formatter(ConciseDateFormatter(locator, zone))
    shown = f", first {panels} of {series} series" if panels < series else ""
    figure.suptitle(f"Forecast of {horizon} steps{shown}", x=0.01, ha="left", fontweight="bold")
    figure.legend(handles=axes[0].lines, loc="outside upper right", ncols=2, frameon=False)
    return figure


def plot_importance(
    importance: NDArray[np.float64], statistics: Sequence[str], means: dict[Hashable, NDArray]
) -> Figure:
    """`importance` is [time, channel, statistic], and each class's mean [channel, time]."""
    channels = np.sort(importance.sum((0, 2)).argsort()[::-1][: _MOST_PANELS // 3])
    rows, steps = 2 if means else 1, np.arange(len(importance))
    figure = Figure(figsize=(10, 1.2 + 2 * rows * len(channels)), layout="constrained")
    axes = figure.subplots(rows * len(channels), sharex=True, squeeze=False).reshape(-1, rows)
    for channel, panels in zip(channels, axes, strict=True):
        colours = ["0.25", "0.55", "0.8"]
        panels[-1].stackplot(steps, importance[:, channel].T, labels=statistics, colors=colours)
        panels[-1].set(ylabel="importance", ylim=(0, 1.05 * importance.sum(2).max() or 1))
        for label, mean in list(means.items())[:10]:
            panels[0].plot(steps, mean[channel], linewidth=1.2, label=f"class {label}")
        if importance.shape[1] > 1:
            panels[0].set_title(f"channel {channel}", loc="left", fontsize=10)
    for axis in axes.flat:
        axis.spines[["top", "right"]].set_visible(False)
        axis.margins(x=0)
    for axis in axes[0]:
        for text in axis.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False).texts:
            text.set_parse_math(False)
    axes[-1, -1].set_xlabel("step")
    figure.suptitle("Importance over time", x=0.01, ha="left", fontweight="bold")
    return figure
