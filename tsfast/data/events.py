"""Irregular series: a row for each observation, with its series, time, variable and value."""

import os
from collections.abc import Hashable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tsfast.data.frames import to_pandas
from tsfast.data.labelled import one_label_each
from tsfast.data.log import listed, logger
from tsfast.data.reading.cells import trimmed
from tsfast.data.reading.formats import loaded
from tsfast.data.reading.job import Job, find_columns, naming, plain
from tsfast.data.reading.tidy import flattened, tidy
from tsfast.data.samples import LARGEST
from tsfast.data.windows import Rows

_USUAL_NAMES = {
    "id_column": "unique_id id series recordid record_id patient subject",
    "time_column": "ds time timestamp datetime date t",
    "variable_column": "variable parameter channel feature sensor metric name",
    "value_column": "y value reading measurement",
    "label_column": "label class",
}
ROLES = tuple(_USUAL_NAMES)
_COLUMNS = dict(zip(ROLES, ("unique_id", "ds", "variable", "y", "label"), strict=True))


def read_events(source: Any, values: bool = True, **options: Any) -> pd.DataFrame:
    """A file or frame as `unique_id, ds, variable, y` and any `label`, sorted by series and time.

    `options` are those of `tsfast.read`, with `variable_column` and `value_column`. Columns that
    are not named go by their usual names, or else by that order. A table without ids is one series.
    Without `values`, the result has only the first three columns.
    """
    given = {role: options.pop(role, None) for role in ROLES}
    given |= {} if values else {"value_column": False, "label_column": False}
    is_path = isinstance(source, str | os.PathLike)
    options.update(freq=False, series_in="columns")
    job = Job(**options, id_column=given["id_column"])
    with ExitStack() as reading:
        if is_path:
            reading.enter_context(naming(source))
        raw = reading.enter_context(loaded(Path(source), job)) if is_path else to_pandas(source)
        raw = flattened(raw)
        names = _roles(list(raw.columns), given)
        frame = raw[list(names.values())]
        if not values:
            names["value_column"], frame["y"] = "y", 0.0
        job.id_column, job.time_column = names.get("id_column", False), names["time_column"]
        job.label_column = names.get("label_column")
        if frame[names["variable_column"]].hasnans:
            used = frame[names["variable_column"]].isna() & frame[names["value_column"]].notna()
            if used.any():
                raise ValueError(f"{job.place(used.idxmax())} has a value but no variable")
        variables = frame.pop(names["variable_column"])
        if variables.dtype.kind == "f":  # Codes that an empty row made into fractions.
            variables = variables.astype("str").str.removesuffix(".0")
        variables = trimmed(variables.astype("str"), job)
        frame = tidy(frame, job).frame
    frame[names["variable_column"]] = variables
    frame = frame[list(names.values())].set_axis([_COLUMNS[role] for role in names], axis=1)
    if frame["y"].dtype.kind not in "biuf":
        raise ValueError(f"column {names['value_column']!r} does not hold numbers")
    if (wild := frame["y"].abs() > LARGEST).any():
        row = frame.loc[wild.idxmax()]
        raise ValueError(
            f"{row['variable']!r} at {row['ds']} is {row['y']}; use NaN if it is missing"
        )
    if list(names.values()) != list(frame.columns):
        logger.info(
            "; ".join([", ".join(f"{r[:-7]} in {n!r}" for r, n in names.items()), *job.notes])
        )
    if "unique_id" not in frame:
        frame.insert(0, "unique_id", 0)
    return frame.reset_index(drop=True).drop(columns=[] if values else "y")


def _roles(columns: list[Hashable], given: dict[str, Any]) -> dict[str, Hashable]:
    found: dict[str, Hashable] = {}
    for role, wanted in given.items():
        if wanted is not None and wanted is not False:
            found[role], *more = find_columns(wanted, columns, role)
            if more:
                raise ValueError(f"{role} must name one column for irregular series")
    for role in (role for role in ROLES if given[role] is None):
        free = {plain(name): name for name in columns if name not in found.values()}
        if usual := [free[name] for name in _USUAL_NAMES[role].split() if name in free]:
            found[role] = usual[0]
    left = [name for name in columns if name not in found.values()]
    open_roles = [role for role in ROLES[:4] if role not in found and given[role] is None]
    if given["value_column"] is False:
        left = [name for name in left if plain(name) not in _USUAL_NAMES["value_column"].split()]
    if len(left) < len(open_roles) and "id_column" in open_roles:
        open_roles.remove("id_column")
    # A spare column at the end, such as one of units, must not be taken for the ids.
    misplaced = "id_column" in open_roles and left[:1] != columns[:1]
    if misplaced or (open_roles and len(left) != len(open_roles)):
        raise ValueError(
            f"irregular series need an id, a time, a variable and a value in each row, but the "
            f"columns are {listed(columns, 12)}; pass {' and '.join(open_roles)}"
        )
    found |= dict(zip(open_roles, left, strict=False))
    return {role: found[role] for role in ROLES if role in found}


def labels_in(frame: pd.DataFrame) -> NDArray | None:
    """Of each series of `read_events`' frame."""
    if "label" not in frame:
        return None
    return one_label_each(frame["label"], *pd.factorize(frame["unique_id"]))


def as_number(time: Any) -> Any:
    """Of times or durations, in seconds. Numbers stay as they are."""
    index = pd.Index(time)
    if index.dtype.kind == "M":
        index = index - pd.Timestamp(0, tz=index.tz)
    return np.asarray(index.total_seconds() if index.dtype.kind == "m" else index, np.float64)


@dataclass(frozen=True, eq=False)
class Events:
    """Observations that have a value, end to end and sorted by time within each series."""

    series: Rows
    times: NDArray[np.float64]
    variables: Rows
    values: NDArray[np.float64]
    names: pd.Index

    @classmethod
    def of(cls, frame: pd.DataFrame, variables: list[str]) -> "Events":
        """From `read_events`. The order of rows at one time has no say."""
        series, names = pd.factorize(frame["unique_id"])
        codes, values = (
            pd.Index(variables).get_indexer(frame["variable"]),
            frame["y"].to_numpy(float),
        )
        if (unknown := (codes < 0) & ~np.isnan(values)).any():
            logger.info(
                f"not seen in fitting, so left out: {listed(frame['variable'][unknown].unique())}"
            )
        times = as_number(frame["ds"])
        order = np.lexsort([values, codes, times, series])
        order = order[((codes >= 0) & ~np.isnan(values))[order]]
        events = cls(series[order], times[order], codes[order], values[order], names)
        if (empty := events.starts == events.ends).any():
            raise ValueError(f"series {names[empty.argmax()]} has no value of a known variable")
        return events

    @cached_property
    def starts(self) -> Rows:
        return self.series.searchsorted(np.arange(len(self.names)))

    @cached_property
    def ends(self) -> Rows:
        return np.append(self.starts[1:], len(self.series))

    @cached_property
    def _keys(self) -> NDArray[np.complex128]:
        return self.series + 1j * self.times  # NumPy orders these by series and then by time.

    def after(self, series: Rows, times: NDArray[np.float64]) -> Rows:
        """The first row of each series that is later than its time."""
        return self._keys.searchsorted(series + 1j * times, "right")

    def since(self, series: Rows, times: NDArray[np.float64]) -> Rows:
        return self._keys.searchsorted(series + 1j * times)
