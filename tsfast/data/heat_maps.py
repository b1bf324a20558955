"""Figures of what a model has learnt. Importing this needs matplotlib."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from tsfast.data.figures import Figure

_MOST_LABELS, _MOST_NUMBERS = 40, 10


def plot_matrix(
    matrix: NDArray, heading: str, rows: tuple[str, Any], columns: tuple[str, Any], measure: str
) -> Figure:
    """Of values from zero up. `rows` and `columns` are an axis's title, and its names or None."""
    figure = Figure(figsize=(7, 5.5), layout="constrained")
    axis = figure.subplots()
    image = axis.imshow(matrix, "Blues", vmin=0, vmax=matrix.max() or 1, aspect="auto")
    _label(axis.yaxis, *rows, matrix.shape[0])
    _label(axis.xaxis, *columns, matrix.shape[1], rotation=45, ha="right", rotation_mode="anchor")
    for i, row in enumerate(matrix if max(matrix.shape) <= _MOST_NUMBERS else ()):
        for j, value in enumerate(row):
            colour = "white" if value > 0.6 * matrix.max() else "black"
            axis.text(j, i, f"{value:.2f}", ha="center", va="center", color=colour, fontsize=9)
    figure.colorbar(image, label=measure)
    figure.suptitle(heading, x=0.01, ha="left", fontweight="bold")
    return figure


def _label(axis: Any, title: str, names: Sequence[Any] | None, count: int, **style: Any) -> None:
    if names is not None and len(names) != count:
        raise ValueError(f"there are {len(names)} names for {count} channels")
    axis.set_label_text(title)
    if count <= _MOST_LABELS and names is None:
        axis.set_ticks(range(count))
    elif count <= _MOST_LABELS and names is not None:
        axis.set_ticks(range(count), list(map(str, names)), parse_math=False, **style)


def plot_mappings(mappings: NDArray, chunk: int) -> Figure:
    """`mappings` is [map, future chunk, past chunk], and `chunk` the steps in each."""
    count, future, past = mappings.shape
    figure = Figure(figsize=(10, 1.4 + 1.8 * count), layout="constrained")
    axes = figure.subplots(count, sharex=True, squeeze=False)[:, 0]
    limit, extent = abs(mappings).max() or 1, (-past * chunk, 0, future * chunk, 0)
    for number, (axis, weights) in enumerate(zip(axes, mappings, strict=True)):
        image = axis.imshow(
            weights, "RdBu_r", vmin=-limit, vmax=limit, extent=extent, aspect="auto"
        )
        axis.set_title(f"Map {number}", loc="left", fontsize=10)
        axis.set_ylabel("Steps ahead")
    axes[-1].set_xlabel("Steps before the forecast")
    figure.colorbar(image, ax=list(axes), label="Weight")
    figure.suptitle(
        "What each past chunk adds to the forecast", x=0.01, ha="left", fontweight="bold"
    )
    return figure
