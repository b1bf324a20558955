"""Dates in any common spelling. One format is chosen for a whole column, and pandas applies it."""

import re
import unicodedata
from datetime import date
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd

from tsfast.data.reading.job import Job
from tsfast.data.steps import infer_step

# How each month's name starts in English, German, French, Spanish, Italian, Dutch and Portuguese.
_MONTH_STARTS = (
    *(
        "jan|ene|gen",
        "feb|fev",
        "mar|mrz|maa|mrt",
        "apr|avr|abr",
        "may|mai|mag|mei",
        "jun|juin|giu",
    ),
    *("jul|juil|lug", "aug|aou|ago", "sep|set", "oct|okt|ott|out", "nov", "dec|dez|dic"),
)
_ENGLISH = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = re.compile("|".join(rf"((?<![a-z])(?:{starts})[a-z]{{0,7}})" for starts in _MONTH_STARTS))
_FILLER = re.compile(
    r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*\b|(?<=\d)(st|nd|rd|th|er)\b|\b(de|of|at)\b"
)
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9}
_ZONES |= {"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_CLOCK = (
    r"(?P<hour>\d{1,3})(?::(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?|(?=\s*[ap]\.?m))"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?\s*"
    rf"(?P<zone>{'|'.join(_ZONES)})?\s*(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?"
)
_DAY_AND_CLOCK = re.compile(rf"(?P<day>.*?)(?:(?:^|[\s,_]+|(?<=\d)t)(?P<clock>{_CLOCK}))?")
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d[-+:.\d Z]*)?|\d{8}T\d{4,6}Z?")

# Of text as `_normalised` leaves it. A two-digit year comes first only if that is more regular.
_FORMATS = (
    *(
        "%Y-%m-%d",
        "%d-%m-%Y",
        "%m-%d-%Y",
        "%d-%m-%y",
        "%m-%d-%y",
        "%d-%b-%Y",
        "%b-%d-%Y",
        "%Y-%b-%d",
    ),
    *("%d-%b-%y", "%b-%d-%y", "%Y-%m", "%m-%Y", "%b-%Y", "%Y-%b", "%b-%y", "%m-%y", "%G-w%V-%u"),
    *("%y-%m-%d", "%y-%b-%d", "%y-%b"),
)
_DIGIT_FORMATS = {
    4: "%Y",
    6: "%Y%m",
    8: "%Y%m%d",
    10: "%Y%m%d%H",
    12: "%Y%m%d%H%M",
    14: "%Y%m%d%H%M%S",
}
_EXCEL_DAY_ZERO = "1899-12-30"


def _normalised(day: str) -> str:
    """With dashes between its parts, English months, and quarters and weeks as their first day."""
    text = re.sub(r"[年月日년월일]", " ", day.casefold())
    text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    text = _MONTH.sub(lambda m: f" {_ENGLISH[(m.lastindex or 1) - 1]} ", _FILLER.sub(" ", text))
    text = re.sub(r"(?<![a-z])(week|wk|kw|cw)", "w", text).replace("quarter", "q")
    text = re.sub(r"[-/.,'_\s]+", "-", text).strip("-")
    text = re.sub(r"^([1-4])q-?(\d+)$", r"q\1-\2", text)
    text = re.sub(r"^([qhw])-?(\d\d?)-(\d\d|\d{4})$", r"\3\1\2", text)
    if period := re.fullmatch(r"(\d\d|\d{4})-?([qhmw])-?(\d\d?)(-[1-7])?", text):
        year, number = _full_year(int(period[1])), int(period[3])
        if period[2] == "w":
            return f"{year}-w{number}{period[4] or '-1'}"
        return f"{year}-{(number - 1) * {'q': 3, 'h': 6, 'm': 1}[period[2]] + 1}"
    return text


def _full_year(year: int) -> int:
    """Two digits mean a year that is at most ten years ahead."""
    latest = date.today().year + 10
    return year if year > 99 else latest - (latest - year) % 100


def looks_like_date(cell: str) -> bool:
    parts = _DAY_AND_CLOCK.fullmatch(cell.casefold()) if len(cell) < 60 else None
    if parts is None or _ISO.fullmatch(cell):
        return parts is not None
    part = rf"(w?\d{{1,4}}|{'|'.join(_ENGLISH)})"
    day = _normalised(parts["day"])
    shaped = re.fullmatch(rf"{part}(-{part}){{1,2}}", day) and re.search(r"\d\d", day)
    return bool(shaped or (parts["clock"] and re.fullmatch(r"(\d{8})?", day)))


def parse_dates(column: pd.Series, job: Job) -> pd.Series:
    """Text without gaps as timestamps, or as durations if it holds clock times alone."""
    if job.date_format:
        zoned = "%z" in job.date_format
        times = pd.to_datetime(
            column.str.strip(), format=job.date_format, errors="coerce", utc=zoned
        )
        _check_all(times.notna(), column, job, f"does not match {job.date_format!r}")
        return times
    if all(map(_ISO.fullmatch, column.iloc[:100])):
        try:
            return pd.to_datetime(column, format="ISO8601", cache=False)
        except ValueError:
            pass  # Mixed offsets, or a cell that the slower way will name.
    codes, cells = pd.factorize(column)
    found = [_DAY_AND_CLOCK.fullmatch(" ".join(cell.casefold().split())) for cell in cells.tolist()]
    day_codes, days = pd.factorize(np.array([m["day"] for m in found if m], object))
    clock_codes, clocks = pd.factorize(np.array([m["clock"] or "0:00" for m in found if m], object))
    elapsed, offsets = np.array([_clock(clock) for clock in clocks]).T[:, clock_codes[codes]]
    durations = pd.to_timedelta(np.rint(elapsed * 1e6).astype(np.int64), "us")
    if not any(days):
        return pd.Series(durations, column.index, name=column.name)
    _check_all(elapsed <= 86_400, column, job, "has no valid time of day")
    times = _parse_days(list(days), day_codes[codes], column, job)[day_codes[codes]] + durations
    if not np.isnan(offsets).all():
        _check_all(~np.isnan(offsets), column, job, "has no UTC offset, unlike other rows")
        if len(set(elapsed)) > 1 or len(days) == 1 or job.timezone:
            times = (times - pd.to_timedelta(offsets, "s")).tz_localize("UTC")
            job.note(f"times in {job.timezone or 'UTC'}")
        else:  # Once a day by the local clock, which UTC would make uneven.
            job.note("local dates, without their UTC offsets")
    return pd.Series(times, column.index, name=column.name)


def _clock(text: str) -> tuple[float, float]:
    """In seconds: the time of day, and the offset from UTC or NaN."""
    parts = re.fullmatch(_CLOCK, text)
    assert parts is not None
    hour, minute = int(parts["hour"]), int(parts["minute"] or 0)
    second = float((parts["second"] or "0").replace(",", "."))
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"] == "p")
    offset = 3600.0 * _ZONES.get(parts["zone"], np.nan)
    if parts["sign"]:
        offset = int(parts["sign"] + "1") * (
            3600 * int(parts["hours"]) + 60 * int(parts["minutes"] or 0)
        )
    return 3600 * hour + 60 * minute + second + 1e6 * (minute > 59 or second >= 61), offset


def _parse_days(
    days: list[str], codes: np.ndarray, column: pd.Series, job: Job
) -> pd.DatetimeIndex:
    texts = pd.Index([_normalised(day) for day in days])
    formats = [_DIGIT_FORMATS.get(len(texts[0]), "%Y")] if texts[0].isdigit() else list(_FORMATS)
    if job.dayfirst is not None:
        formats = [f for f in formats if not f.startswith("%m-%d" if job.dayfirst else "%d-%m")]
    readings = {f: _applied(f, texts) for f in formats if _applied(f, texts[:20]).notna().any()}
    readings = readings or {formats[0]: _applied(formats[0], texts)}
    complete = {f: dates for f, dates in readings.items() if not dates.hasnans}
    if not complete:
        best = max(readings.values(), key=lambda dates: dates.notna().sum())
        _check_all(best.notna()[codes], column, job, "is no date, or not spelt like the others")
    fill = {f: _fill(dates) for f, dates in complete.items()}
    best, *others = sorted(fill, key=lambda f: -fill[f] + 0.2 * f.startswith("%y"))
    for rival in others:
        differs = complete[rival] != complete[best]
        if differs.any() and 2 * fill[rival] > fill[best] and not rival.startswith("%y"):
            row, first, second = np.argmax(differs[codes]), complete[best], complete[rival]
            raise ValueError(
                f"{column.iloc[row]!r} in {job.place(column.index[row])} may be "
                f"{first[codes[row]]:%d %B %Y} or {second[codes[row]]:%d %B %Y}; "
                "pass dayfirst=True or dayfirst=False, or a date_format"
            )
    if best != "%Y-%m-%d":
        job.note(f"{column.iloc[0].strip()!r} as {complete[best][codes[0]]:%Y-%m-%d}")
    return complete[best]


def _applied(form: str, texts: pd.Index) -> pd.DatetimeIndex:
    dates = pd.to_datetime(texts, format=form, errors="coerce").as_unit("us")
    if "%y" in form:
        dates = dates.where(dates.year <= date.today().year + 10, dates - pd.DateOffset(years=100))
    return dates


def _fill(dates: pd.DatetimeIndex) -> float:
    """The share of their regular grid that the dates occupy."""
    dates = dates.unique().sort_values()
    step = infer_step(dates, np.ones(len(dates) - 1, bool))
    if step is None:
        return 1.0 if len(dates) == 1 else 1e-9
    return len(dates) / (np.ptp(step.ticks(dates)) / step.size + 1)


def dates_from_numbers(column: pd.Series, named: bool, job: Job) -> pd.Series | None:
    """Years, run-together dates and, in a column that is `named` for time, Unix and Excel times."""
    least, most = column.min(), column.max()
    if (column % 1 == 0).all() and (form := _DIGIT_FORMATS.get(len(str(int(least))))):
        years = [int(str(int(value))[:4]) for value in (least, most)]
        if (1500 if named else 1800) <= years[0] <= years[1] <= 2100:
            times = pd.to_datetime(
                column.astype(np.int64).astype(str), format=form, errors="coerce"
            )
            if not times.hasnans and len(str(int(most))) == len(str(int(least))):
                job.note(f"{int(least)} as {times.min():%Y-%m-%d}")
                return times.dt.as_unit("us")
    for unit, scale in (("s", 1), ("ms", 1e3), ("us", 1e6), ("ns", 1e9)):
        if (named or least >= 9e8 * scale) and 3e8 * scale <= least <= most < 4e9 * scale:
            job.note(f"Unix times in {unit}")
            return pd.to_datetime(column, unit=unit).dt.round("ns" if unit == "ns" else "us")
    if named and 20_000 <= least <= most < 60_000 and re.search("(?i)dat|stamp", str(column.name)):
        job.note("Excel's day numbers")
        return (
            pd.to_datetime(column, unit="D", origin=_EXCEL_DAY_ZERO).dt.round("s").dt.as_unit("us")
        )
    return None


def in_time_zone(times: pd.Series, series: np.ndarray | None, job: Job) -> pd.Series:
    """An hour that the clock repeats is summer time on its first pass through the file."""
    try:
        zone = ZoneInfo(str(job.timezone))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"timezone must be like 'Europe/Berlin', not {job.timezone!r}") from None
    if times.dtype.kind != "M":
        raise ValueError("timezone needs a time column that holds dates")
    if times.dt.tz is not None:
        return times.dt.tz_convert(zone)
    newest_first = times.iloc[0] > times.iloc[-1]
    again = pd.DataFrame({"time": times, "series": series}).duplicated(
        keep="last" if newest_first else "first"
    )
    local = times.dt.tz_localize(zone, ambiguous=~again.to_numpy(), nonexistent="NaT")
    _check_all(local.notna(), times, job, f"is a time that the clocks of {zone} skip")
    return local


def _check_all(valid: pd.Series | np.ndarray, column: pd.Series, job: Job, fault: str) -> None:
    if not valid.all():
        row = int(np.argmin(valid))
        raise ValueError(
            f"{str(column.iloc[row])!r} in {job.place(column.index[row])} of time column "
            f"{column.name!r} {fault}; correct it, or pass date_format or time_column"
        )
