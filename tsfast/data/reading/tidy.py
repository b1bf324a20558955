"""A raw frame to one whose series are sorted and regular, with absent rows as gaps."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tsfast.data.frames import as_array
from tsfast.data.log import counted, listed
from tsfast.data.reading.cells import as_numbers, trimmed
from tsfast.data.reading.dates import in_time_zone
from tsfast.data.reading.grid import on_grid
from tsfast.data.reading.job import Job, find_columns, plain
from tsfast.data.reading.roles import id_columns, take_time
from tsfast.data.reading.samples import LABEL_NAMES, from_rows
from tsfast.data.steps import Step


@dataclass(frozen=True)
class Tidy:
    frame: pd.DataFrame
    """Its index holds each row's position in the raw frame, or -1 for an inserted gap."""
    time: Hashable | None
    ids: list[Hashable]
    label: Hashable | None
    step: Step | None
    starts: NDArray[np.int64]
    """The row at which each series starts."""
    reshaped: bool = False
    """Whether the raw frame had a series in each row."""

    def roles(self) -> dict[str, Any]:
        """As the options that would give the same reading."""
        return {
            "time_column": False if self.time is None else self.time,
            "id_column": self.ids or False,
            "label_column": self.label,
            "freq": str(self.step) if self.step else None,
        }

    def describe(self) -> str:
        words = counted(len(self.frame), "row")
        if self.ids:
            words += f" of {len(self.starts):,} series named by {listed(self.ids)}"
        if self.time is None:
            return f"{words}, no time column"
        step = f"step {self.step}" if self.step else "no regular step"
        return f"{words}, time in {self.time!r}, {step}"


def tidy(raw: pd.DataFrame, job: Job) -> Tidy:
    frame = flattened(raw)
    if (long := from_rows(frame, job)) is not None:
        frame = long
    if job.label_column is not None:
        (job.label_column,) = find_columns(job.label_column, frame, "label_column")
    frame, time = take_time(frame, job)
    frame = _with_numbers(frame, time, job)
    ids = id_columns(frame, time, job)
    codes = _series_numbers(frame, ids, job)
    if time is not None and job.timezone:
        frame[time] = in_time_zone(frame[time], codes, job)
    frame, codes = _sorted(frame, time, codes, job)
    step = None
    if time is not None and job.freq is not False:
        frame, codes, step = on_grid(frame, time, ids, codes, job)
    elif job.freq:
        raise ValueError("freq needs a time column, and none was found; pass time_column")
    label = job.label_column
    if label is None and ids:
        label = next((name for name in frame if plain(name) in LABEL_NAMES[:2]), None)
    starts = np.flatnonzero(np.concatenate([[True], codes[1:] != codes[:-1]]))
    return Tidy(frame, time, ids, label, step, starts, long is not None)


def flattened(raw: pd.DataFrame) -> pd.DataFrame:
    """With any meaningful index as columns, and without the empty columns that have no name."""
    frame = raw.copy(deep=False)
    if (
        frame.index.dtype.kind in "mM"
        or isinstance(frame.index, pd.PeriodIndex)
        or any(frame.index.names)
    ):
        names = [
            name or ("ds" if frame.index.nlevels == 1 else f"level_{i}")
            for i, name in enumerate(frame.index.names)
        ]
        frame = frame.reset_index(drop=set(names) <= set(frame.columns), names=names)
    frame.index, frame.attrs = pd.RangeIndex(len(frame)), {}
    if frame.columns.has_duplicates:
        raise ValueError(f"two columns are named {frame.columns[frame.columns.duplicated()][0]!r}")
    for name, dtype in frame.dtypes.items():
        if isinstance(dtype, pd.PeriodDtype):
            frame[name] = frame[name].dt.to_timestamp()
        elif dtype.kind in "iuf" and not isinstance(dtype, np.dtype):  # Nullable, or Arrow's.
            frame[name] = frame[name].astype(
                np.float64 if frame[name].hasnans else dtype.numpy_dtype
            )
    unnamed = [n for n in frame if re.fullmatch(r"Unnamed: \d+", str(n)) and frame[n].isna().all()]
    if frame.empty or len(unnamed) == len(frame.columns):
        raise ValueError("the table has no rows")
    return frame.drop(columns=unnamed)


def _with_numbers(frame: pd.DataFrame, time: Hashable | None, job: Job) -> pd.DataFrame:
    stated = find_columns(job.id_column, frame, "id_column") if job.id_column else []
    kept = {
        time,
        job.label_column,
        *stated,
        *(name for name in frame if plain(name) == "unique_id"),
    }
    marked = job.missing is not None or job.settle_decimal is not None
    for name in [
        n for n, dtype in frame.dtypes.items() if n != time and (marked or dtype.kind == "O")
    ]:
        column = frame[name]
        if (converted := (trimmed if name in kept else as_numbers)(column, job)) is not column:
            frame[name] = converted
    first = frame.iloc[:, 0]
    if (
        first.name == "Unnamed: 0"
        and first.dtype.kind in "if"
        and (first.dropna().diff().dropna().abs() == 1).all()
    ):
        frame = frame.drop(columns=first.name)
        job.note("left out the unnamed row numbers")
    if not any(dtype.kind in "biuf" for name, dtype in frame.dtypes.items() if name not in kept):
        raise ValueError(
            f"no column holds numbers to model; the columns are {listed(frame.columns)}"
        )
    return frame


def _series_numbers(frame: pd.DataFrame, ids: list[Hashable], job: Job) -> NDArray[np.int32]:
    """Numbered in the natural order of their names, so that the order of the rows has no say."""
    numbers = np.zeros(len(frame), np.int32)
    for position, name in enumerate(ids):
        column = frame[name]
        if column.hasnans:
            raise ValueError(f"{job.place(column.isna().idxmax())} has no {name!r}")
        fresh = np.append(True, np.asarray(column.array[1:] != column.array[:-1], bool))
        # By a mask, since taking positions would first copy all of a chunked Arrow column.
        runs, (codes, names) = np.flatnonzero(fresh), pd.factorize(column.array[fresh])
        keys = (
            names.tolist() if names.dtype.kind in "iuf" else [_natural(n) for n in names.tolist()]
        )
        ranks = np.argsort(sorted(range(len(keys)), key=keys.__getitem__)).astype(np.int32)[codes]
        ranks = ranks.repeat(np.diff(runs, append=len(frame)))
        if position:
            ranks = np.unique(numbers.astype(np.int64) * len(keys) + ranks, return_inverse=True)[1]
        numbers = ranks.astype(np.int32, copy=False)
    return numbers


def _natural(name: Any) -> list[Any]:
    parts = re.split(r"(\d{1,99})", str(name))
    return [(int(part), part) if index % 2 else part for index, part in enumerate(parts)]


def _sorted(
    frame: pd.DataFrame, time: Hashable | None, codes: NDArray[np.int32], job: Job
) -> tuple[pd.DataFrame, NDArray[np.int32]]:
    keys = [codes] if time is None else [as_array(frame[time]), codes]
    backwards = (codes[1:] == codes[:-1]) & (keys[0][1:] < keys[0][:-1])
    if not backwards.any() and not (codes[1:] < codes[:-1]).any():
        return frame, codes
    if backwards.any():
        if keys[0].dtype.kind == "m" and 0 < backwards.mean() < 0.5 and job.time_column is None:
            row = job.place(frame.index[backwards.argmax() + 1])
            raise ValueError(
                f"the clock in {time!r} starts again in {row}; add dates, or pass time_column=False"
            )
        job.note("sorted oldest first")
    order = np.lexsort(keys)
    return frame.take(order), codes[order]
