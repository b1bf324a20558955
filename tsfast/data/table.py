"""Whatever a user passes, as one table of regular series."""

import os
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tsfast.data.files import read
from tsfast.data.times import parse_times, regular_frequency, time_column

_LONG_COLUMNS = {"unique_id", "ds", "y"}


@dataclass(frozen=True)
class Table:
    """Series on a common clock, oldest first. Without timestamps, `times` counts the rows."""

    values: NDArray[np.float64]
    """[time, series]"""
    names: list[Hashable]
    times: pd.Index
    step: pd.offsets.BaseOffset | None

    def future(self, steps: int) -> pd.Index:
        if self.step is None:
            return pd.RangeIndex(len(self.times), len(self.times) + steps)
        return pd.date_range(self.times[-1], periods=steps + 1, freq=self.step)[1:]


def as_table(data: Any) -> Table:
    """From a path, a wide or long pandas frame, a series, or an array [time] or [time, series]."""
    if isinstance(data, Table):
        return data
    frame = read(data) if isinstance(data, str | os.PathLike) else _as_frame(data)
    if frame.columns.has_duplicates:
        raise ValueError(f"two columns are named {frame.columns[frame.columns.duplicated()][0]!r}")
    if set(frame.columns) == _LONG_COLUMNS:
        frame = _widen(frame)
    elif isinstance(frame.index, pd.PeriodIndex):
        frame = frame.to_timestamp()
    elif not isinstance(frame.index, pd.DatetimeIndex):
        column = time_column(frame)
        times = pd.RangeIndex(len(frame)) if column is None else parse_times(frame[column])
        frame = frame.drop(columns=[] if column is None else [column]).set_axis(pd.Index(times))
    if frame.empty:
        raise ValueError("the data has no rows, or no column besides the time")
    frame = frame.sort_index()
    step = regular_frequency(frame.index) if isinstance(frame.index, pd.DatetimeIndex) else None
    values = np.stack([_numbers(frame[name]) for name in frame], 1)
    return Table(values, list(frame.columns), frame.index, step)


def _as_frame(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame | pd.Series):
        return pd.DataFrame(data)
    if not isinstance(data, np.ndarray | list | tuple):
        raise TypeError(f"expected a path, a pandas frame or an array, not {type(data).__name__}")
    if np.ndim(data) not in (1, 2):
        raise ValueError(f"an array must be [time] or [time, series], not {list(np.shape(data))}")
    return pd.DataFrame(data)


def _widen(frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.assign(ds=parse_times(frame["ds"]))
    repeated = frame[frame.duplicated(["unique_id", "ds"])]
    if len(repeated):
        name, time = repeated.iloc[0][["unique_id", "ds"]]
        raise ValueError(f"series {name!r} has the timestamp {time} more than once")
    return frame.pivot(index="ds", columns="unique_id", values="y")


def _numbers(column: pd.Series) -> NDArray[np.float64]:
    if column.dtype.kind in "mMc":
        raise ValueError(f"column {column.name!r} has dtype {column.dtype}, not real numbers")
    values = pd.to_numeric(column, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    bad = np.flatnonzero(~np.isfinite(values))
    if len(bad):
        cell, time = column.iloc[bad[0]], column.index[bad[0]]
        found = "no value" if pd.isna(cell) else f"{str(cell)!r}, which is not a finite number,"
        where = time if isinstance(time, pd.Timestamp) else f"data row {time + 1}"
        raise ValueError(f"column {column.name!r} has {found} at {where} ({len(bad)} such in all)")
    return values
