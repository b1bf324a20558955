"""Series that come one to a row or an array, as a long frame."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tsfast.data.reading.cells import as_numbers, kind_of
from tsfast.data.reading.dates import dates_from_numbers, looks_like_date, parse_dates
from tsfast.data.reading.job import Job, find_columns, plain

LABEL_NAMES = ("label", "class", "target")

_FEWEST_NUMBERED_STEPS = 8


def long_frame(
    samples: Sequence[NDArray],
    job: Job,
    names: Sequence[Any] | None = None,
    labels: Sequence[Any] | None = None,
) -> pd.DataFrame:
    """`unique_id`, `ds`, then `y` or the channels, from arrays [time] or [time, channel]."""
    lengths = np.array([len(series) for series in samples])
    values = np.concatenate(samples).reshape(lengths.sum(), -1)
    channels = ["y"] if values.shape[1] == 1 else [f"channel_{i}" for i in range(values.shape[1])]
    frame = pd.DataFrame(values, columns=channels, copy=False)
    frame.insert(
        0, "unique_id", pd.Index(range(len(samples)) if names is None else names).repeat(lengths)
    )
    frame.insert(1, "ds", np.arange(len(frame)) - np.repeat(lengths.cumsum() - lengths, lengths))
    job.id_column, job.time_column, job.series_in = "unique_id", "ds", "columns"
    if labels is not None:
        frame["label"], job.label_column = pd.Index(labels).repeat(lengths), "label"
    return frame


def from_rows(frame: pd.DataFrame, job: Job) -> pd.DataFrame | None:
    """The long form of a table with one series in each row, or None if it is not such a table.

    Such a table names its columns by date, or numbers them and has a column of names or labels.
    """
    if job.series_in == "columns" or (job.time_column and job.series_in is None):
        return None
    given = (
        find_columns(job.label_column, frame, "label_column")
        if job.label_column is not None
        else []
    )
    labels = given or [name for name in frame if plain(name) in LABEL_NAMES][:1]
    ids = find_columns(job.id_column, frame, "id_column") if job.id_column else []
    kinds = frame.dtypes.drop(labels + ids)
    steps = [n for n, dtype in kinds.items() if dtype.kind in "iuf" or not _is_text(frame[n])]
    dated = [
        name
        for name in steps
        if re.fullmatch(r"(18|19|20)\d\d", str(name)) or looks_like_date(str(name))
    ]
    dated = dated if len(dated) >= max(3, 0.8 * len(steps)) else []
    numbered = [name for name in steps if re.fullmatch(r"\D{0,5}\d+", str(name))]
    steps = dated or (numbered if len(numbered) >= 0.8 * len(steps) else steps)
    others = list(frame.columns.drop([*steps, *labels]))
    guessing = job.series_in is None and not dated
    if guessing and (
        len(numbered) < max(_FEWEST_NUMBERED_STEPS, len(steps))
        or any(looks_like_date(str(frame[name].iloc[0])) for name in others)
    ):
        return None
    ids = ids or [name for name in others if frame[name].is_unique][:1]
    if guessing and not (
        given or (ids and _is_text(frame[ids[0]])) or (labels and len(steps) > len(frame))
    ):
        return None
    if not steps:
        raise ValueError("series_in is 'rows', but no column holds numbers")
    frame = frame[frame.notna().any(axis=1)]
    values = np.stack([as_numbers(frame[name], job).to_numpy(np.float64) for name in steps], 1)
    ends = values.shape[1] - np.argmax(~np.isnan(values[:, ::-1]), 1)
    ends = np.full(len(values), len(steps)) if dated else ends
    keys = (
        frame[ids].astype(str).agg("/".join, axis=1)
        if len(ids) > 1
        else frame[ids[0]]
        if ids
        else None
    )
    series = [row[:end] for row, end in zip(values, ends, strict=True)]
    place, rows = job.place, frame.index.repeat(ends)
    result = long_frame(series, job, keys, frame[labels[0]] if labels else None)
    if dated:
        names = pd.Series([str(name) for name in steps], name="header")
        job.place = lambda _: "the header"
        years = (
            dates_from_numbers(names.astype(int), True, job)
            if names.str.isdecimal().all()
            else None
        )
        result["ds"] = (parse_dates(names, job) if years is None else years).array[result["ds"]]
    job.place = lambda row: place(rows[row])
    job.note("one series in each row")
    return result.assign(**{str(n): frame[n].repeat(ends).array for n in others if n not in ids})


def _is_text(column: pd.Series) -> bool:
    if column.dtype.kind != "O":
        return column.dtype.kind not in "iuf"
    kinds = [kind_of(str(cell)) for cell in column.iloc[:1000].dropna().iloc[:50]]
    return kinds.count("number") + kinds.count("missing") < len(kinds) / 2
