"""Figures of the estimators' results. Importing this needs matplotlib."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tsfast.data.figures import Figure

if TYPE_CHECKING:
    import pandas as pd

    from tsfast.data.panel import Panel

MOST_PANELS = 12


def stacked(
    titles: Sequence[Any], heading: str, total: int, shared: bool = False
) -> tuple[Figure, Any]:
    """A figure with a wide axis for each title, of `total` that could have been drawn."""
    figure = Figure(figsize=(10, 1.4 + 1.5 * len(titles)), layout="constrained")
    axes = figure.subplots(len(titles), sharex=shared, squeeze=False)[:, 0]
    for axis, title in zip(axes, titles, strict=True):
        axis.set_title(str(title), loc="left", fontsize=10, parse_math=False)
        axis.spines[["top", "right"]].set_visible(False)
        axis.margins(x=0)
    shown = f", {len(titles)} of {total:,}" if len(titles) < total else ""
    figure.suptitle(heading + shown, x=0.01, ha="left", fontweight="bold")
    return figure, axes


def _along(axis: Any, times: Any) -> NDArray:
    """`times` as matplotlib takes them, by the local clock, with ticks to suit."""
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    if times.dtype.kind == "M":
        axis.xaxis.set_major_locator(locator := AutoDateLocator())
        axis.xaxis.set_major_formatter(ConciseDateFormatter(locator))
        return np.asarray(getattr(times, "dt", times).tz_localize(None))
    if times.dtype.kind == "m":
        axis.xaxis.set_major_formatter(lambda hours, _: f"{hours:g} h")
        return np.asarray(times / np.timedelta64(1, "h"))
    return np.asarray(times)


def _with_legend(figure: Figure, axis: Any) -> Figure:
    figure.legend(
        *axis.get_legend_handles_labels(), loc="outside upper right", ncols=5, frameon=False
    )
    return figure


def plot_forecast(
    observed: "pd.DataFrame", forecast: "pd.DataFrame", model: str, levels: list[float]
) -> Figure:
    """Both frames are long. A backtest's has a `cutoff`, and each of those is drawn apart."""
    names = forecast["unique_id"].unique()
    heading = (
        "Backtest" if "cutoff" in forecast else f"Forecast of {len(forecast) // len(names)} steps"
    )
    figure, axes = stacked(list(names[:MOST_PANELS]), heading, len(names))
    for axis, name in zip(axes, names, strict=False):
        past, own = (frame[frame["unique_id"] == name] for frame in (observed, forecast))
        axis.plot(_along(axis, past["ds"]), past["y"], "0.3", linewidth=1, label="observed")
        for index, (_, part) in enumerate(own.groupby("cutoff") if "cutoff" in own else [(0, own)]):
            times, hide = _along(axis, part["ds"]), "_" * (index > 0)
            axis.plot(
                times, part[model], "tab:blue", marker="." * (len(part) < 4), label=hide + model
            )
            for rank, level in enumerate(levels):
                bounds = (part[f"{model}-{side}-{level:g}"] for side in ("lo", "hi"))
                axis.fill_between(
                    times,
                    *bounds,
                    color="tab:blue",
                    alpha=0.22 / (1 + rank),
                    linewidth=0,
                    label=f"{hide}{level:g}%",
                )
    return _with_legend(figure, axes[0])


def plot_events(observed: "pd.DataFrame", forecast: "pd.DataFrame", model: str) -> Figure:
    name = forecast["unique_id"].iloc[0]
    past, own = (frame[frame["unique_id"] == name] for frame in (observed, forecast))
    variables = past["variable"].value_counts().reindex(own["variable"].unique()).fillna(0)
    shown = variables.sort_values(ascending=False, kind="stable").index[: MOST_PANELS // 2]
    figure, axes = stacked(list(shown), f"Forecast of series {name}", len(variables), shared=True)
    for axis, variable in zip(axes, shown, strict=True):
        for frame, column, style, label in (
            (past, "y", "0.3", "observed"),
            (own, model, "tab:blue", model),
        ):
            rows = frame[frame["variable"] == variable]
            axis.plot(
                _along(axis, rows["ds"]),
                rows[column],
                ".-",
                color=style,
                linewidth=0.8,
                label=label,
            )
    return _with_legend(figure, axes[0])


def _title(panel: "Panel", series: int, channel: int) -> str:
    return ("" if panel.names is None else f"{panel.names[series]}: ") + str(
        panel.channels[channel]
    )


def plot_imputation(
    panel: "Panel",
    filled: NDArray[np.float64],
    length: int,
    bounds: Sequence[NDArray],
    level: float,
) -> Figure:
    gaps = np.isnan(panel.values)
    counts = np.add.reduceat(gaps, panel.starts, dtype=np.int64)
    worst = np.argsort(-counts.ravel(), kind="stable")[
        : np.clip(np.count_nonzero(counts), 1, MOST_PANELS // 2)
    ]
    pairs = [divmod(int(index), len(panel.channels)) for index in worst]
    figure, axes = stacked(
        [_title(panel, *pair) for pair in pairs], "Filled gaps", int((counts > 0).sum())
    )
    for axis, (series, channel) in zip(axes, pairs, strict=True):
        own = np.arange(panel.starts[series], panel.ends[series])
        running = np.append(0, gaps[own, channel].cumsum())
        size = min(length, len(own))
        # Up to a quarter gaps, so that there is something to judge them by.
        first = np.argmin(abs(running[size:] - running[:-size] - size / 4))
        rows = own[first : first + size]
        times, missing = _along(axis, panel.times(rows)), gaps[rows, channel]
        near = missing | np.append(missing[1:], False) | np.append(False, missing[:-1])
        axis.plot(times, panel.values[rows, channel], "0.3", linewidth=1, label="observed")
        line = np.where(near, filled[rows, channel], np.nan)
        axis.plot(
            times,
            line,
            "tab:orange",
            linewidth=1,
            marker=".",
            markersize=4,
            markevery=missing,
            label="filled",
        )
        if bounds:
            band = (bound[rows, channel] for bound in bounds)
            style = {"color": "tab:orange", "alpha": 0.25, "linewidth": 0, "label": f"{level:g}%"}
            axis.fill_between(times, *band, near, **style)
    return _with_legend(figure, axes[0])


def plot_anomalies(panel: "Panel", verdicts: "pd.DataFrame") -> Figure:
    """Of the series with the most."""
    series = int(np.add.reduceat(verdicts["anomaly"].to_numpy(np.int64), panel.starts).argmax())
    rows = np.arange(panel.starts[series], panel.ends[series])
    own, channels = verdicts.iloc[rows], range(min(len(panel.channels), MOST_PANELS // 2))
    flagged, titles = own["anomaly"].to_numpy(), [_title(panel, series, c) for c in channels]
    figure, axes = stacked(
        [*titles, "score"], f"{flagged.sum():,} anomalous timestamps", 0, shared=True
    )
    times = _along(axes[-1], panel.times(rows))
    for axis, values in zip(
        axes, [*panel.values[rows].T[: len(channels)], own["score"].to_numpy()], strict=True
    ):
        axis.plot(times, values, "0.3", linewidth=0.8)
        axis.plot(
            times[flagged], values[flagged], ".", color="tab:red", markersize=4, label="anomaly"
        )
    axes[-1].plot(times, own["threshold"], "--", color="tab:red", linewidth=1, label="threshold")
    axes[-1].set_yscale("symlog")
    return _with_legend(figure, axes[-1])


def plot_confusion(truth: NDArray, predicted: NDArray, heading: str) -> Figure:
    classes, codes = np.unique(np.concatenate([truth, predicted]).astype(str), return_inverse=True)
    counts = np.zeros((len(classes),) * 2, np.int64)
    np.add.at(counts, tuple(codes.reshape(2, -1)), 1)
    side = min(3.5 + 0.3 * len(classes), 14)
    figure = Figure(figsize=(side, side), layout="constrained")
    axis, shares = figure.subplots(), counts / np.maximum(counts.sum(1, keepdims=True), 1)
    axis.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axis.text(column, row, counts[row, column], ha="center", va="center", color=colour)
    axis.set_xticks(
        range(len(classes)), classes, parse_math=False, rotation=90 * (max(map(len, classes)) > 3)
    )
    axis.set_yticks(range(len(classes)), classes, parse_math=False)
    axis.set(xlabel="predicted", ylabel="true")
    figure.suptitle(
        f"{heading}: {np.trace(counts) / counts.sum():.1%} right",
        x=0.01,
        ha="left",
        fontweight="bold",
    )
    return figure


def plot_importance(
    importance: NDArray[np.float64], statistics: Sequence[str], means: dict[Hashable, NDArray]
) -> Figure:
    """`importance` is [time, channel, statistic], and each class's mean [channel, time]."""
    channels = np.sort(importance.sum((0, 2)).argsort()[::-1][: MOST_PANELS // 3])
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
