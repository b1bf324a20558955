"""The calendar features of Time-Series-Library ("timeF"), each from -0.5 to 0.5."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas as pd

_FEATURES: dict[str, Callable[["pd.DatetimeIndex"], Any]] = {
    "second": lambda times: times.second / 59,
    "minute": lambda times: times.minute / 59,
    "hour": lambda times: times.hour / 23,
    "weekday": lambda times: times.day_of_week / 6,
    "day": lambda times: (times.day - 1) / 30,
    "day_of_year": lambda times: (times.day_of_year - 1) / 365,
    "month": lambda times: (times.month - 1) / 11,
    "week": lambda times: (times.isocalendar().week - 1) / 52,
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


def calendar_features(times: "pd.DatetimeIndex", freq: str) -> NDArray[np.float32]:
    """[time, feature]"""
    columns = [np.asarray(_FEATURES[name](times), np.float64) for name in feature_names(freq)]
    return (np.stack(columns, 1) - 0.5).astype(np.float32)


def frequency_code(times: "pd.DatetimeIndex") -> str:
    """The `freq` argument that suits the spacing of `times`."""
    step = (times[1:] - times[:-1]).median().total_seconds()
    return next((code for code, longest in _LONGEST_STEP.items() if step < longest), "m")
