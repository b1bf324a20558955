"""Which columns hold the time, and which name the series."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd

from tsfast.data.log import listed
from tsfast.data.reading.cells import kind_of
from tsfast.data.reading.dates import dates_from_numbers, parse_dates
from tsfast.data.reading.job import Job, find_columns, plain

_PARTS = {
    "year": "year yr yyyy jahr année annee año ano anno jaar год 年 年份",
    "quarter": "quarter qtr quartal trimestre",
    "month": "month mon mo mm monat mois mes mês mese maand месяц 月 月份",
    "week": "week wk kw woche semaine semana",
    "day": "day dy dd tag jour día dia giorno dag день 日",
    "hour": "hour hr hh stunde heure hora ora uur час 时 時",
    "minute": "minute min minuto",
    "second": "second sec sekunde seconde",
}
_PART_OF = {name: part for part, names in _PARTS.items() for name in names.split()}
_TIME_NAMES = {"ds", "t", "step", "period", "zeit", "temps", "tiempo", "fecha", "дата", "время"}
_TIME_NAMES |= {"日期", "时间", "時間", "日付", "날짜", "epoch", "ts"}
_TIME_WORD = re.compile(
    r"(date|datum|datetime|time_?stamp|time_?step|time_idx|unix_?time|time)(\W.*|_(s|ms|utc))?"
)
_ID_NAMES = {"unique_id", "id", "series", "series_name", "ticker", "symbol", "sku"}


def take_time(frame: pd.DataFrame, job: Job) -> tuple[pd.DataFrame, Hashable | None]:
    """`frame` with its time in one parsed column and without empty rows, and that column's name."""
    if job.time_column is False:
        return frame, None
    if job.time_column is not None:
        names = find_columns(job.time_column, frame, "time_column")
    else:
        names = _time_columns(frame)
    if not names:
        return frame, None
    if (absent := frame[names].isna().any(axis=1)).any():
        if (used := frame[absent].notna().any(axis=1)).any():
            raise ValueError(
                f"{job.place(used.idxmax())} has values but no time in {listed(names)}"
            )
        frame = frame[~absent]
    if len(names) > 1:
        job.note(f"time from {listed(names)}")
    times = _joined(frame[names], job) if len(names) > 1 else _parsed(frame[names[0]], job)
    unnamed = len(names) > 1 or re.fullmatch(r"Unnamed: \d+", str(names[0]))
    name = "ds" if unnamed and "ds" not in frame.columns.drop(names) else names[0]
    place = frame.columns.get_loc(names[0]) - sum(
        frame.columns.get_loc(n) < frame.columns.get_loc(names[0]) for n in names
    )
    frame = frame.drop(columns=names)
    frame.insert(place, name, times)
    return frame, name


def _named_for_time(name: Hashable) -> bool:
    return plain(name) in _TIME_NAMES or _TIME_WORD.fullmatch(plain(name)) is not None


def _time_columns(frame: pd.DataFrame) -> list[Hashable]:
    head, kinds = frame.iloc[:200], {name: dtype.kind for name, dtype in frame.dtypes.items()}
    texts = {name: head[name].dropna().astype(str) for name, kind in kinds.items() if kind == "O"}
    dated = [name for name, cells in texts.items() if _are_dates(cells)]
    clocks = [
        name for name in dated if re.match(r"\s*\d{1,3}(:\d\d|\s*[AaPp][Mm])", texts[name].iloc[0])
    ]
    dates = [name for name in frame if kinds[name] == "M" or (name in dated and name not in clocks)]
    parts = {
        _PART_OF[plain(name)]: name for name in reversed(frame.columns) if plain(name) in _PART_OF
    }
    finer = clocks[:1] or [parts[p] for p in ("hour", "minute", "second") if p in parts]
    likely = [*frame.columns[:4], *parts.values(), *filter(_named_for_time, frame.columns)]
    numbers = [n for n in dict.fromkeys(likely) if n not in dated and _could_be_clock(head[n])]
    dates = dates or [
        n for n in numbers if _named_for_time(n) and _holds_dates(head[n].dropna(), True)
    ]
    if dates:
        # A column of start dates beside the time varies less.
        best = max(dates, key=lambda name: (plain(name) == "ds", head[name].nunique()))
        repeats = head[best].dropna().duplicated().any() and ":" not in str(
            head[best].iloc[0]
        ).removesuffix("00:00:00")
        return (
            [best, *finer] if (clocks and ":" not in str(head[best].iloc[0])) or repeats else [best]
        )
    if "year" in parts and (parts["year"] in numbers or len(parts) > 1):
        within = (
            ["month", "day"]
            if "month" in parts
            else ["quarter"]
            if "quarter" in parts
            else ["week"]
        )
        names = [parts[p] for p in ("year", *within) if p in parts]
        return names + finer if "day" in parts and "month" in parts else names
    durations = clocks + [name for name in frame if kinds[name] == "m"]
    named = [name for name in numbers if _named_for_time(name)]
    if len(frame.columns) == 1:
        return []
    first = [
        n
        for n in [name for name in frame if name in numbers or name not in texts][:1]
        if n in numbers and len(head) > 2 and _counts_dates(head[n].dropna())
    ]
    return (durations + named + first)[:1]


def _are_dates(cells: pd.Series) -> bool:
    """01.2024 would also do as a number, but for the zero in front of some of its like."""
    cells = cells.iloc[:24].astype(str)
    if cells.str.fullmatch(r"(0[1-9]|1[0-2])\.\d{4}").all():
        return len(cells) > 0
    return cells.map(kind_of).eq("date").mean() > 0.5


def _runs_one_way(values: pd.Series) -> bool:
    moves = np.sign(np.diff(pd.to_numeric(values)))
    return bool(abs(moves.sum()) >= 0.3 * np.count_nonzero(moves))


def _could_be_clock(head: pd.Series) -> bool:
    """Numbers that mostly run one way. A column called "time" may instead hold measurements."""
    values = pd.to_numeric(head, errors="coerce").dropna()
    if head.dtype.kind not in "iufO" or len(values) < max(1, head.count()):
        return False
    return _runs_one_way(values) or plain(head.name) == "ds" or _holds_dates(values, True)


def _holds_dates(head: pd.Series, named: bool) -> bool:
    return dates_from_numbers(pd.to_numeric(head), named, Job()) is not None


def _counts_dates(head: pd.Series) -> bool:
    """Whatever it is called: dates as digits, at a step that seldom changes."""
    dates = dates_from_numbers(pd.to_numeric(head), False, Job())
    if dates is None or not _runs_one_way(head):
        return False
    steps = np.diff(np.unique(dates.astype(np.int64)))
    return len(steps) > 1 and (abs(steps / np.median(steps) - 1) < 0.15).mean() >= 0.7


def _parsed(column: pd.Series, job: Job) -> pd.Series:
    if column.dtype.kind in "mM":
        return column
    if column.dtype.kind == "O" and not job.date_format and not _are_dates(column):
        numbers = pd.to_numeric(column.astype(str).str.replace(",", "."), errors="coerce")
        column = column if numbers.hasnans else numbers
    if column.dtype.kind in "iuf" and (column % 1 == 0).all():
        column = column.astype(np.int64)
    if column.dtype.kind in "iuf" and not job.date_format:
        if not np.isfinite(column).all():
            raise ValueError(f"time column {column.name!r} holds an infinite value")
        dates = dates_from_numbers(column, True, job)
        return column if dates is None else dates
    return parse_dates(column.astype("str"), job)


def _joined(columns: pd.DataFrame, job: Job) -> pd.Series:
    """From a date and a clock time or hour, or from a year and the finer parts that follow it."""

    def text(name: Hashable) -> pd.Series:
        return columns[name].astype("str").str.strip().str.removesuffix(".0")

    names = list(columns)
    parts = [_PART_OF.get(plain(name)) for name in names]
    year_first = parts[0] == "year" or text(names[0]).str.fullmatch(r"\d{4}").all()
    if year_first:
        letter = {"quarter": "q", "week": "w"}.get(parts[1] or "", "")
        days = text(names[0]) + "-" + letter + text(names[1]).str.lower().str.removeprefix(letter)
        if len(names) > 2:
            days += "-" + text(names[2]).str.zfill(2)
        dates, clock = parse_dates(days.rename(names[0]), job), names[3:]
    else:
        dates, clock = _parsed(columns[names[0]], job), names[1:]
    if dates.dtype.kind != "M":
        raise ValueError(f"time_column names several columns, but {names[0]!r} holds no dates")
    for name, unit in zip(clock, ("h", "min", "s"), strict=False):
        numbers = pd.to_numeric(text(name), errors="coerce")
        if numbers.hasnans:
            cells = dates.dt.strftime("%Y-%m-%d ") + text(name)
            return parse_dates(cells.rename(name), job if not job.date_format else Job())
        if unit == "h" and numbers.max() > 24:  # As in 0930.
            numbers, unit = numbers // 100 * 60 + numbers % 100, "min"
        dates = dates + pd.to_timedelta(numbers, unit).dt.as_unit("us")
    return dates


def id_columns(frame: pd.DataFrame, time: Hashable | None, job: Job) -> list[Hashable]:
    """Those that tell apart the rows of one time. A column of values never qualifies."""
    if job.id_column is not None:
        return [] if job.id_column is False else find_columns(job.id_column, frame, "id_column")
    others = [name for name in frame if name != time and name != job.label_column]
    named = [n for n in others if plain(n) in _ID_NAMES or re.search(r"[_ ]id$", plain(n))]
    named = [n for n in named if plain(n) == "unique_id" or 2 * frame[n].nunique() <= len(frame)]
    named.sort(key=lambda name: plain(name) != "unique_id")
    if time is None:
        return named[:1]
    times = frame[time]
    if times.is_monotonic_increasing and (times.array[1:] != times.array[:-1]).all():
        return [name for name in named[:1] if plain(name) == "unique_id"]
    if len(others) == 2 and named:
        return named[:1]
    numeric = [name for name in others if frame[name].dtype.kind in "iuf"]
    whole = [
        n
        for n in numeric[:-1]
        if frame[n].dtype.kind != "f" and 2 * frame[n].nunique() <= len(frame)
    ]
    text = [name for name in others if name not in numeric and frame[name].dtype.kind != "M"]
    chosen = [name for name in named[:1] if plain(name) == "unique_id"]
    repeats = frame.duplicated([time, *chosen]).sum()
    if repeats < 0.2 * len(frame):
        return chosen or named[:1] * bool(repeats)
    ranked = [n for n in dict.fromkeys(named + text + whole) if n not in chosen]
    options = [[name] for name in ranked] + [ranked[:count] for count in range(2, len(ranked) + 1)]
    for names in options[:12]:
        enough = 2 * frame.groupby(chosen + names, dropna=False, observed=True).ngroups <= len(
            frame
        )
        if enough and frame.duplicated([time, *chosen, *names]).sum() <= 0.1 * repeats:
            return chosen + [name for name in names if frame[name].nunique() > 1]
    return chosen
