"""Whatever a user passes, as one table of regular series."""

import os
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tsfast.data.reading import read
from tsfast.data.reading.job import Job
from tsfast.data.reading.tidy import tidy
from tsfast.data.steps import Step


@dataclass(frozen=True)
class Table:
    """Series on a common clock, oldest first. Without timestamps, `times` counts the rows."""

    values: NDArray[np.float64]
    """[time, series]"""
    names: list[Hashable]
    times: pd.Index
    step: Step | None

    def future(self, steps: int) -> pd.Index:
        if self.step is None:
            return pd.RangeIndex(len(self.times), len(self.times) + steps)
        return self.step.advance(self.times[[-1] * steps], np.arange(1, steps + 1))


def as_table(data: Any) -> Table:
    """From a path, a wide or long pandas frame, a series, or an array [time] or [time, series]."""
    if isinstance(data, Table):
        return data
    frame = read(data) if isinstance(data, str | os.PathLike) else _as_frame(data)
    found = tidy(frame, Job())
    frame, step = found.frame.reset_index(drop=True), found.step
    if found.ids:
        frame = frame.pivot(index=found.time, columns=found.ids[0], values="y")
    elif found.time is not None:
        frame = frame.set_index(found.time)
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
