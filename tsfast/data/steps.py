"""The step between a series' rows, on the calendar or the clock."""

import re
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.tseries.frequencies import to_offset

Unit = Literal["number", "ns", "day", "business day", "month"]
Anchor = Literal["", "end", "business start", "business end"]

DAY = 86_400 * 10**9
TOLERANCE = 0.35
"""A difference counts as a whole number of steps if it is within this share of a step."""

_MOST_COMPARED, _RUN = 50_000, 500
_WORDS = {"hourly": "h", "daily": "D", "weekly": "W", "monthly": "MS", "quarterly": "QS"}
_WORDS |= {"yearly": "YS", "annual": "YS", "minutely": "min"}
_FORMER_ALIASES = {
    "H": "h",
    "T": "min",
    "S": "s",
    "L": "ms",
    "U": "us",
    "d": "D",
    "w": "W",
    "b": "B",
}
_MONTHS = r"(\d*)(B?)([MQYA])([SE]?)(-[A-Z]{3})?"


@dataclass(frozen=True)
class Step:
    unit: Unit
    size: int | float = 1
    anchor: Anchor = ""
    """Where in its month a monthly timestamp lies, if not on a fixed day."""

    @classmethod
    def parse(cls, freq: Any) -> "Step":
        """From a number, or a pandas frequency, old or new."""
        text = str(getattr(freq, "freqstr", freq)).strip()
        text = _WORDS.get(text.lower(), text)
        if re.fullmatch(r"\d*\.?\d+", text) and float(text) > 0:
            return cls("number", int(text) if text.isdigit() else float(text))
        if (months := re.fullmatch(_MONTHS, text)) and int(months[1] or 1):
            end = months[4] != "S"
            anchors: tuple[Anchor, ...] = ("", "end", "business start", "business end")
            size = int(months[1] or 1) * {"M": 1, "Q": 3}.get(months[3], 12)
            return cls("month", size, anchors[2 * bool(months[2]) + end])
        count, name = re.findall(r"(\d*)(.*)", text)[0]
        try:
            offset = to_offset(count + _FORMER_ALIASES.get(name, name))
            if offset.n < 1:
                raise ValueError
            if isinstance(offset, pd.offsets.BusinessDay):
                return cls("business day", offset.n)
            nanos = 7 * DAY * offset.n if isinstance(offset, pd.offsets.Week) else offset.nanos
        except ValueError:
            raise ValueError(
                f"freq must be like 15min, h, D, B, W, MS or QS, not {freq!r}"
            ) from None
        return cls("ns", nanos) if nanos % DAY else cls("day", nanos // DAY)

    def __str__(self) -> str:
        if self.unit == "number":
            return f"{self.size:g}"
        if self.unit == "ns":
            return to_offset(pd.Timedelta(int(self.size))).freqstr
        names = {"month": [(12, "Y"), (3, "Q"), (1, "M")], "day": [(7, "W"), (1, "D")]}
        span, name = next(n for n in names.get(self.unit, [(1, "B")]) if self.size % n[0] == 0)
        if self.unit == "month":
            name = "B" * ("business" in self.anchor) + name + "SE"["end" in self.anchor]
        return name if self.size == span else f"{self.size // span}{name}"

    @property
    def seconds(self) -> float | None:
        """Roughly, and None for a clock of plain numbers."""
        each = {"ns": 1e-9, "day": 86_400, "business day": 86_400, "month": 30.44 * 86_400}
        return self.size * each[self.unit] if self.unit in each else None

    def ticks(self, times: pd.Index) -> NDArray:
        """`times` as numbers of this step's unit."""
        if self.unit == "number":
            return times.to_numpy()
        if self.unit == "ns":
            return times.as_unit("ns").asi8
        dates = _wall(times).astype("M8[M]" if self.unit == "month" else "M8[D]")
        if self.unit == "business day":
            return np.busday_count("1970-01-01", np.busday_offset(dates, 0, "backward"))
        return dates.astype(np.int64)

    def advance(self, times: pd.Index, counts: NDArray[np.int64]) -> pd.Index:
        """Each time, moved on by its number of steps."""
        moves = counts * self.size
        if self.unit == "number":
            return times + moves
        if self.unit == "ns":
            exact = "us" if self.size % 1000 == 0 else "ns"
            return times + pd.to_timedelta(moves).as_unit(exact)
        wall = _wall(times)
        dates = wall.astype("M8[D]")
        if self.unit == "day":
            moved = dates + np.asarray(moves, "m8[D]")
        elif self.unit == "business day":
            moved = np.busday_offset(dates, moves, "backward")
        else:
            months = dates.astype("M8[M]")
            moved = self._within(months + np.asarray(moves, "m8[M]"), dates - months)
        return _localised(moved + (wall - dates), times)

    def floor(self, times: pd.Index) -> pd.Index:
        """The timestamp of the period that each time falls in. Weeks start on Monday."""
        ticks = self.ticks(times)
        if self.unit == "number":
            return pd.Index(ticks // self.size * self.size)
        if self.unit == "ns":
            local = _wall(times).astype("M8[ns]").view(np.int64) if hasattr(times, "tz") else ticks
            return (times - pd.to_timedelta(local % self.size)).as_unit(times.unit)
        first = ticks - (ticks + 3 * (self.unit == "day")) % self.size  # Day 0 is a Thursday.
        if self.unit == "month":
            months = (first + (self.size - 1) * ("end" in self.anchor)).astype("M8[M]")
            dates = self._within(months, np.timedelta64(0, "D"))
        elif self.unit == "business day":
            dates = np.busday_offset(np.datetime64("1970-01-01"), first)
        else:
            dates = first.astype("M8[D]")
        return _localised(dates, times)

    def _within(self, months: NDArray, day: Any) -> NDArray:
        first, following = months.astype("M8[D]"), months + np.timedelta64(1, "M")
        last = following.astype("M8[D]") - np.timedelta64(1, "D")
        if self.anchor == "business start":
            return np.busday_offset(first, 0, "forward")
        if self.anchor == "business end":
            return np.busday_offset(last, 0, "backward")
        return last if self.anchor == "end" else np.minimum(first + day, last)


def infer_step(times: pd.Index, continues: NDArray[np.bool_]) -> Step | None:
    """The usual step of sorted `times`, or None if they have none.

    `continues` says which rows after the first belong to the same series as the row before.
    """
    moves = continues & np.asarray(times.array[1:] != times.array[:-1])
    # From runs of rows all over the data, so that no pattern of the calendar is skipped.
    runs = np.arange(0, len(moves), _RUN * (1 + len(moves) // _MOST_COMPARED))
    pairs = (runs[:, None] + np.arange(_RUN)).ravel()
    pairs = pairs[pairs < len(moves)]
    pairs = pairs[moves[pairs]]
    if len(pairs) == 0:
        return None
    before, after = times[pairs], times[pairs + 1]
    if times.dtype.kind not in "mM":
        return _fitting("number", before, after)
    if times.dtype.kind == "M" and (step := _calendar_step(before, after)):
        return step
    return _fitting("ns", before, after)


def _calendar_step(before: pd.DatetimeIndex, after: pd.DatetimeIndex) -> Step | None:
    days = (_wall(after) - _wall(before)) / np.timedelta64(1, "D")
    both = before.append(after)
    if days.min() >= 25:
        anchors: dict[Anchor, Any] = {
            "end": both.is_month_end,
            "": (before.day == after.day) | before.is_month_end | after.is_month_end,
            "business start": (both.day <= 4) & (both.day_of_week < 5),
            "business end": (both.days_in_month - both.day <= 4) & (both.day_of_week < 5),
        }
        if (before.day != after.day).mean() > 0.5:
            anchors[""] = np.zeros(1, bool)
        anchor = next((name for name, holds in anchors.items() if holds.all()), None)
        even_days = len(days) > 1 and (days % days.min() == 0).all()
        if (anchor is not None or not even_days) and (step := _fitting("month", before, after)):
            return Step("month", step.size, anchor or "")
    if (days % 1).any():
        return None
    step = _fitting("day", before, after)
    weekends = ((before.day_of_week == 4) & (days == 3)).any() and (both.day_of_week < 5).all()
    return Step("business day") if weekends and (days == 1).any() else step


def _fitting(unit: Unit, before: pd.Index, after: pd.Index) -> Step | None:
    """The commonest difference; else the typical one, for jitter; else their common divisor."""
    gaps = Step(unit).ticks(after) - Step(unit).ticks(before)
    whole = gaps.dtype.kind in "iu"
    values, counts = np.unique(gaps if whole else _rounded(gaps, 9), return_counts=True)
    near = gaps[abs(gaps - np.median(gaps)) <= np.median(gaps) / 2]
    typical = near.mean() if len(near) else 0
    if unit == "ns" and typical:  # To two digits of the largest unit that it reaches.
        scale = next(
            each for each in (DAY, DAY // 24, 60 * 10**9, 10**9, 1) if typical > 0.95 * each
        )
        typical = round(_rounded(typical / scale, 2) * scale)
    commonest = [values[counts.argmax()]] * bool(counts.max() * 3 >= len(gaps))
    others = [round(typical), np.gcd.reduce(gaps)] if whole else [_rounded(typical, 6), values[0]]
    for size in filter(None, commonest + others):
        steps = np.rint(gaps / size)
        tolerance = TOLERANCE if unit == "ns" or not whole else 0
        fits = (steps > 0) & (abs(gaps / size - steps) <= tolerance)
        if fits.mean() >= 0.9 and ((steps == 1).mean() >= 0.2 or steps.mean() <= 5):
            return Step(unit, int(size) if whole else float(size))
    return None


def _rounded(value: Any, digits: int) -> Any:
    scale = 10.0 ** (digits - 1 - np.floor(np.log10(np.maximum(value, 1e-200))))
    return np.rint(value * scale) / scale


def _wall(times: pd.Index) -> NDArray:
    return times.tz_localize(None).to_numpy()


def _localised(wall: NDArray, like: pd.Index) -> pd.Index:
    times = pd.DatetimeIndex(wall.astype(f"M8[{like.unit}]"))
    return times.tz_localize(
        like.tz, ambiguous=np.ones(len(times), bool), nonexistent="shift_forward"
    )
