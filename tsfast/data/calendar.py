"""The calendar features of Time-Series-Library, from NumPy's times."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Times = NDArray[np.datetime64]

TABLE_ROWS = {"month": 13, "day": 32, "weekday": 7, "hour": 24, "minute": 4}
"""Of the tables that a "fixed" or "learned" embedding has for `calendar_rows`."""


def _within(times: Times, unit: str, whole: str) -> NDArray[np.int64]:
    """Counted from 0."""
    return (times.astype(f"M8[{unit}]") - times.astype(f"M8[{whole}]")).view(np.int64)


def _weekday(times: Times) -> NDArray[np.int64]:
    return (times.astype("M8[D]").view(np.int64) + 3) % 7  # Day 0 was a Thursday.


def _week(times: Times) -> NDArray[np.int64]:
    """An ISO week belongs to the year of its Thursday."""
    return _within(times.astype("M8[D]") + (3 - _weekday(times)), "D", "Y") // 7


# Each field, counted from 0, and its largest value.
_FIELDS: dict[str, tuple[Callable[[Times], NDArray[np.int64]], int]] = {
    "second": (lambda times: _within(times, "s", "m"), 59),
    "minute": (lambda times: _within(times, "m", "h"), 59),
    "hour": (lambda times: _within(times, "h", "D"), 23),
    "weekday": (_weekday, 6),
    "day": (lambda times: _within(times, "D", "M"), 30),
    "day_of_year": (lambda times: _within(times, "D", "Y"), 365),
    "month": (lambda times: _within(times, "M", "Y"), 11),
    "week": (_week, 52),
}
_DAILY = ("weekday", "day", "day_of_year")
_BY_FREQUENCY = {
    "s": ("second", "minute", "hour", *_DAILY),
    "t": ("minute", "hour", *_DAILY),
    "h": ("hour", *_DAILY),
    "d": _DAILY,
    "b": _DAILY,
    "w": ("day", "week"),
    "m": ("month",),
    "a": ("month",),
}
# Each code serves steps shorter than this many seconds.
_LONGEST_STEP = {"s": 60, "t": 3600, "h": 86_400, "d": 7 * 86_400, "w": 28 * 86_400}


def feature_names(freq: str) -> tuple[str, ...]:
    if freq not in _BY_FREQUENCY:
        raise ValueError(f"freq must be one of {', '.join(_BY_FREQUENCY)}, not {freq!r}")
    return _BY_FREQUENCY[freq]


def frequency_code(seconds: float) -> str:
    """The `freq` that suits a step of this length."""
    return next((code for code, longest in _LONGEST_STEP.items() if seconds < longest), "m")


def times_around(times: Times, moves: NDArray[np.int64], unit: str, size: int) -> Times:
    """[time, move], by the clock and as finely as the calendar features of such a step need."""
    if unit == "business day":
        return np.busday_offset(times.astype("M8[D]")[:, None], moves * size, "backward")
    if unit == "ns":
        return times.astype("M8[us]")[:, None] + (moves * size // 1000).astype("m8[us]")
    return times.astype("M8[M]" if unit == "month" else "M8[D]")[:, None] + moves * size


def table_names(freq: str) -> list[str]:
    return list(TABLE_ROWS)[: 5 if freq == "t" else 4]


def calendar_features(times: Times, freq: str) -> NDArray[np.float32]:
    """[..., feature]: "timeF", each from -0.5 to 0.5."""
    fields = [_FIELDS[name] for name in feature_names(freq)]
    out = np.empty((*times.shape, len(fields)))
    for column, (field, largest) in enumerate(fields):
        np.divide(field(times), largest, out[..., column])
    return (out - 0.5).astype(np.float32)


def calendar_rows(times: Times, freq: str) -> NDArray[np.float32]:
    """[..., table]: months and days count from 1, and minutes in quarters of an hour."""
    rows = {
        name: _FIELDS[name][0](times) + (name in ("month", "day")) for name in table_names(freq)
    }
    if "minute" in rows:
        rows["minute"] //= 15
    return np.stack(list(rows.values()), -1, dtype=np.float32, casting="unsafe")


def clock_times(times: Any) -> Times:
    """What the clock showed, from NumPy's or pandas' times. Models know no time zones."""
    local = getattr(times, "dt", times)
    times = np.asarray(local.tz_localize(None) if getattr(local, "tz", None) else times)
    if times.dtype.kind in "OU" and not any(getattr(t, "tzinfo", None) for t in times.flat):
        times = times.astype("M8[s]")
    if times.dtype.kind != "M":
        raise TypeError(f"times must be datetime64, without a time zone, not {times.dtype}")
    if np.isnat(times).any():
        raise ValueError("times holds NaT, but every step needs its time")
    return times
