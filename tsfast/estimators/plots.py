"""Figures of the estimators' results. Importing this needs matplotlib."""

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
