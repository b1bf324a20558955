"""Whatever a user passes, as regular series laid end to end."""

import os
import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tsfast.data.frames import to_pandas
from tsfast.data.log import listed, logger
from tsfast.data.reading import read
from tsfast.data.reading.job import Job, find_columns, plain
from tsfast.data.reading.tidy import Tidy, tidy
from tsfast.data.samples import LARGEST
from tsfast.data.steps import Step

_ROW_COUNTERS = ("no", "nr", "#", "index", "row", "id")


@dataclass(frozen=True, eq=False)
class Panel:
    """One or more series with the same channels. A wide table is one series of many channels."""

    source: Tidy
    channels: list[Hashable]
    values: NDArray[np.float64]
    """[row, channel], with NaN for gaps."""

    @property
    def starts(self) -> NDArray[np.int64]:
        return self.source.starts

    @cached_property
    def ends(self) -> NDArray[np.int64]:
        return np.append(self.starts[1:], len(self.values))

    @property
    def lengths(self) -> NDArray[np.int64]:
        return self.ends - self.starts

    @cached_property
    def names(self) -> pd.Index | None:
        """Of the series, or None for a wide table."""
        ids = self.source.frame[self.source.ids].iloc[self.starts]
        if len(ids.columns) > 1:
            return pd.Index(ids.astype(str).agg("/".join, axis=1))
        return pd.Index(np.asarray(ids.iloc[:, 0])) if len(ids.columns) else None

    @property
    def step(self) -> Step:
        if self.source.time is not None and self.source.step is None:
            raise ValueError(
                f"the times in {self.source.time!r} have no regular step; read the data with "
                "a freq and a rule for duplicates, as in freq='h', duplicates='mean', or use "
                "IrregularForecaster or IrregularClassifier"
            )
        return self.source.step or Step("number")

    def times(self, rows: NDArray[np.int64]) -> pd.Index:
        """Without a time column, a series' rows are counted from 0."""
        if self.source.time is None:
            return pd.Index(rows - self.starts[self.starts.searchsorted(rows, "right") - 1])
        return pd.Index(self.source.frame[self.source.time].array[rows])

    def describe(self, row: int, channel: int) -> str:
        series = (
            ""
            if self.names is None
            else f" of series {self.names[self.ends.searchsorted(row, 'right')]}"
        )
        return f"{self.channels[channel]!r}{series} at {self.times(np.array([row]))[0]}"

    def until(self, ends: NDArray[np.int64]) -> "Panel":
        """Each series cut before its row in `ends`, and without those that this leaves empty."""
        counts = np.maximum(ends - self.starts, 0)
        kept = np.repeat(
            np.tile([True, False], len(ends)), np.stack([counts, self.lengths - counts], 1).ravel()
        )
        counts = counts[counts > 0]
        source = replace(
            self.source, frame=self.source.frame[kept], starts=counts.cumsum() - counts
        )
        return Panel(source, self.channels, self.values[kept])


def as_panel(
    data: Any, columns: Sequence[Hashable] | None = None, besides: Sequence[Hashable] = ()
) -> Panel:
    """From a path, a wide or long frame, or an array [time] or [time, series].

    The channels are `columns`, or else all columns of numbers `besides` some.
    """
    source = data.source if isinstance(data, Panel) else _tidied(as_frame(data))
    frame, roles = source.frame, {source.time, source.label, *source.ids}
    if columns is not None:
        channels = find_columns(
            list(columns) if not isinstance(columns, str) else columns, frame, "columns"
        )
        if wrong := [name for name in channels if frame[name].dtype.kind not in "biuf"]:
            raise ValueError(f"column {wrong[0]!r} does not hold numbers")
    else:
        roles |= set(find_columns(list(besides), frame, "a covariate"))
        kinds = {name: dtype.kind for name, dtype in frame.dtypes.items() if name not in roles}
        channels = [n for n, kind in kinds.items() if kind in "biuf" and not _counts_rows(frame, n)]
        if not channels:
            raise ValueError(f"no column is left to model; the columns are {listed(frame.columns)}")
        if len(channels) < len(kinds):
            logger.info(f"not modelled: {listed(sorted(kinds.keys() - set(channels), key=str))}")
    chosen = frame if channels == list(frame.columns) else frame[channels]
    panel = Panel(source, channels, chosen.to_numpy(np.float64))
    values = panel.values
    if max(np.fmax.reduce(values, None), -np.fmin.reduce(values, None)) > LARGEST:
        row, channel = np.argwhere(abs(values) > LARGEST)[0]
        raise ValueError(
            f"{panel.describe(row, channel)} is {values[row, channel]}; use NaN for a missing value"
        )
    return panel


def as_frame(data: Any) -> pd.DataFrame:
    if isinstance(data, str | os.PathLike):
        return read(data)
    if not isinstance(data, np.ndarray | list | tuple):
        return to_pandas(data)
    array = np.asarray(data, np.float64)
    if array.ndim not in (1, 2) or array.size == 0:
        raise ValueError(f"an array must be [time] or [time, series], not {list(array.shape)}")
    frame = pd.DataFrame(array, copy=False)
    frame.attrs["tsfast"] = {"array": True}
    return frame


def _tidied(frame: pd.DataFrame) -> Tidy:
    known = frame.attrs.get("tsfast", {})
    if known.get("array"):
        return Tidy(frame, None, [], None, None, np.zeros(1, np.int64))
    # The roles that `read` found hold for as long as their columns are there.
    roles = {
        option: known[option]
        for option in ("time_column", "id_column", "label_column")
        if (names := known.get(option)) is not None
        and (
            names is False
            or all(n in frame for n in (names if isinstance(names, list) else [names]))
        )
    }
    if roles.get("time_column") is False and frame.index.dtype.kind in "mM":
        del roles["time_column"]
    job = Job(
        **roles,
        series_in="columns" if known else None,
        freq=None if known.get("gaps", True) else False,
    )
    # Copying a wide frame to please pandas would cost more than inserting its times does.
    with warnings.catch_warnings(action="ignore", category=pd.errors.PerformanceWarning):
        result = tidy(frame, job)
    if job.notes:
        logger.info("; ".join([result.describe(), *job.notes]))
    return result


def _counts_rows(frame: pd.DataFrame, name: Hashable) -> bool:
    return plain(name) in _ROW_COUNTERS and bool((frame[name].diff().dropna().abs() == 1).all())
