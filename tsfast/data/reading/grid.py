"""Putting sorted series on their regular grid: one row for each step."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tsfast.data.limits import check_memory
from tsfast.data.log import counted
from tsfast.data.reading.job import Job
from tsfast.data.steps import DAY, Step, infer_step

# More gaps than this for each row come from a mistyped date, and not from missing data.
_MOST_GAPS_PER_ROW = 100
_STRETCH = 1 << 16


def on_grid(
    frame: pd.DataFrame, time: Hashable, ids: list[Hashable], codes: NDArray[np.int32], job: Job
) -> tuple[pd.DataFrame, NDArray[np.int32], Step | None]:
    """Timestamps that are a little off keep their values, and count as the nearest step."""
    times, continues = pd.Index(frame[time]), codes[1:] == codes[:-1]
    step = infer_step(times, continues)
    if job.freq is not None and str(stated := _stated(job.freq, times, step)) != str(step):
        step = stated
        frame[time] = times = step.floor(times)
        job.note(f"times rounded down to {step}")
    repeats = continues & (times.array[1:] == times.array[:-1])
    if step is None and (
        not repeats.any() or (ids and job.duplicates == "error" and not repeats.all())
    ):
        return frame, codes, None  # Irregular events may well coincide.
    if step is not None:
        if _is_complete(step, times, continues):
            return frame, codes, step
        repeats = continues & (_moves(step, times) == 0)
    if repeats.any():
        frame, codes = _merged(frame, time, repeats, job), codes[np.concatenate([[True], ~repeats])]
        times, continues = pd.Index(frame[time]), codes[1:] == codes[:-1]
    if step is None:
        return frame, codes, None
    moves = _moves(step, times)
    if not (continues & (moves > 1)).any():
        return frame, codes, step
    spans = np.append(np.where(continues, np.maximum(moves, 1), 1), 1).astype(np.int64)
    return _with_gaps(frame, time, ids, codes, step, spans, job), codes.repeat(spans), step


def _is_complete(step: Step, times: pd.Index, continues: NDArray[np.bool_]) -> bool:
    """In stretches that stay in cache, since most large files need nothing more."""
    stretches = (slice(at, at + _STRETCH) for at in range(0, len(continues), _STRETCH))
    return not any(
        (continues[some] & (_moves(step, times[some.start : some.stop + 1]) != 1)).any()
        for some in stretches
    )


def _moves(step: Step, times: pd.Index) -> NDArray[np.float64]:
    ticks = step.ticks(times)
    moves = np.subtract(ticks[1:], ticks[:-1], out=np.empty(len(ticks) - 1), casting="unsafe")
    moves /= step.size
    return np.rint(moves, out=moves)


def _stated(freq: Any, times: pd.Index, found: Step | None) -> Step:
    step = Step.parse(freq)
    if times.dtype.kind == "m" and step.unit == "day":
        step = Step("ns", step.size * DAY)
    if (step.unit == "number") != (times.dtype.kind in "iuf") or (
        times.dtype.kind == "m" and step.unit != "ns"
    ):
        raise ValueError(f"freq is {freq!r}, which does not suit times such as {times[0]}")
    if found and (step.unit, step.size) == (found.unit, found.size):
        return found
    if found and (step.seconds or step.size) < 0.9 * (found.seconds or found.size):
        raise ValueError(f"freq is {step}, but the rows are {found} apart")
    return step


def _merged(
    frame: pd.DataFrame, time: Hashable, repeats: NDArray[np.bool_], job: Job
) -> pd.DataFrame:
    if job.duplicates == "error":
        at = int(repeats.argmax())
        first, second = sorted(frame.index[at : at + 2])
        moment = frame[time].iloc[at]
        naive = isinstance(moment, pd.Timestamp) and moment.tz is None
        clock_change = (
            naive and moment.day_of_week == 6 and moment.hour < 4 and moment.month in (3, 4, 10, 11)
        )
        hint = "timezone, if the clocks went back, or " * (
            clock_change and not repeats.mean() > 0.1
        )
        raise ValueError(
            f"{job.place(first)} and {job.place(second)} both have the time {moment} "
            f"({counted(int(repeats.sum()), 'repeat')} in all); pass {hint}duplicates='mean', "
            "'sum', 'first' or 'last', or an id_column if these are several series"
        )
    groups, fresh = np.concatenate([[0], np.cumsum(~repeats)]), np.concatenate([[True], ~repeats])
    if job.duplicates in ("first", "last"):
        order = np.lexsort([frame.index, groups])  # By their place in the file.
        merged = frame.take(order[fresh if job.duplicates == "first" else np.roll(fresh, -1)])
    else:
        merged = frame[fresh].copy()
        values = [n for n, dtype in frame.dtypes.items() if dtype.kind in "iuf" and n != time]
        grouped = frame[values].groupby(groups)
        totals = grouped.sum(min_count=1) if job.duplicates == "sum" else grouped.mean()
        merged[values] = totals.set_axis(merged.index)
    job.note(f"merged {counted(int(repeats.sum()), 'repeated time')} by their {job.duplicates}")
    return merged


def _with_gaps(
    frame: pd.DataFrame,
    time: Hashable,
    ids: list[Hashable],
    codes: NDArray[np.int32],
    step: Step,
    spans: NDArray[np.int64],
    job: Job,
) -> pd.DataFrame:
    """`spans` is the number of steps that each row stands for: itself and the gap after it."""
    total, times = int(spans.sum(dtype=np.float64)), pd.Index(frame[time])
    if total > _MOST_GAPS_PER_ROW * max(len(frame), 100):
        at = int(spans.argmax())
        raise ValueError(
            f"{times[at]} in {job.place(frame.index[at])} is followed by {times[at + 1]} in "
            f"{job.place(frame.index[at + 1])}, {spans[at]:,} steps of {step} later; correct the "
            "date, or pass a coarser freq, or freq=False to insert no gaps"
        )
    check_memory(
        24 * total * frame.shape[1], f"{total:,} rows with their gaps", "pass a coarser freq"
    )
    source = np.repeat(np.arange(len(frame)), spans)
    ahead = np.arange(total) - np.repeat(spans.cumsum() - spans, spans)
    filled, present = frame.take(source), ahead == 0
    continues = codes[1:] == codes[:-1]
    for name in frame.columns.drop([time, *ids]):
        values = frame[name].to_numpy()
        is_text = frame[name].dtype.kind not in "biuf" or name == job.label_column
        if not (
            is_text and (values[1:] == values[:-1])[continues].all()
        ):  # Else it is the series' own.
            column = (
                filled[name].astype(np.float64) if filled[name].dtype.kind == "b" else filled[name]
            )
            filled[name] = column.where(present)
    filled[time] = times[source].where(present, step.advance(times[source], ahead))
    job.note(f"{counted(total - len(frame), 'absent row')} as gaps")
    return filled.set_axis(np.where(present, filled.index, -1))
