"""Finding a table's timestamps and their frequency."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype

_TIME_NAMES = ("ds", "date", "time", "timestamp", "datetime", "year", "month")


def time_column(frame: pd.DataFrame) -> Hashable | None:
    """The column of timestamps: by its dtype, by its name, or else a first column of text."""
    typed = [name for name in frame if is_datetime64_any_dtype(frame[name])]
    named = [name for name in frame if str(name).strip().lower() in _TIME_NAMES]
    leading = [name for name in frame.columns[:1] if not is_numeric_dtype(frame[name])]
    return next(iter(typed + named + leading), None)


def parse_times(column: pd.Series) -> pd.Series:
    """Only year-first dates are read, since any other order would be a guess."""
    if is_datetime64_any_dtype(column):
        times = column
    else:
        text = column.astype("string").str.strip()
        try:
            times = pd.to_datetime(text, format="ISO8601", errors="coerce")
        except ValueError:
            raise ValueError(
                f"time column {column.name!r} mixes UTC offsets; convert it to one time zone"
            ) from None
        times = times.where(text.str.match(r"\d{4}([-/ ]|(\d{4}(T.*)?)?$)", na=False))
    if times.isna().any():
        row = int(times.isna().to_numpy().argmax())
        raise ValueError(
            f"time column {column.name!r} holds {str(column.iloc[row])!r} in data row {row + 1}; "
            "write dates with the year first, as in 2024-01-31 or 2024-01-31 18:00"
        )
    return times


def regular_frequency(times: pd.DatetimeIndex) -> pd.offsets.BaseOffset:
    """The step of sorted `times`, which must have no repeats and no gaps."""
    if times.has_duplicates:
        raise ValueError(f"the timestamp {times[times.duplicated()][0]} occurs more than once")
    if len(times) < 3:
        raise ValueError(f"at least 3 rows are needed to tell the frequency, not {len(times)}")
    if inferred := pd.DatetimeIndex(times, freq="infer").freq:
        return inferred
    months = np.diff(times.year * 12 + times.month)
    if months[0] > 0 and (months == months[0]).all() and (times.day == times.day[0]).all():
        return pd.DateOffset(months=int(months[0]))
    steps = pd.Series(times[1:] - times[:-1])
    usual = steps.mode().iloc[0]
    at = int((steps - usual).abs().to_numpy().argmax())
    raise ValueError(
        f"the rows are not evenly spaced: {times[at]} is followed by {times[at + 1]}, "
        f"where the usual step is {usual}"
    )
