"""The text formats of the public archives: `.ts` (UCR and UEA) and `.tsf` (Monash)."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tsfast.data.steps import Step

Lines = Iterator[tuple[int, str]]


def parse_ts(text: Iterable[str]) -> tuple[list[NDArray[np.float64]], list[str] | None]:
    """Each series as [time, channel], and the labels or targets if there are any."""
    header, lines = _sections(text)
    tags = {name: words for name, *words in header}

    def is_set(tag: str) -> bool:
        return [word.lower() for word in tags.get(tag, [])[:1]] == ["true"]

    if is_set("@timestamps"):
        raise ValueError("series of (time, value) pairs are not supported; use a long table")
    labelled = is_set("@classlabel") or is_set("@targetlabel")
    classes = {word.lower() for word in tags.get("@classlabel", [])[1:]}
    samples: list[NDArray[np.float64]] = []
    labels = []
    for number, line in lines:
        fields = line.split(":")
        if labelled:
            labels.append(fields.pop().strip())
            if not fields or (classes and labels[-1].lower() not in classes):
                raise ValueError(f"line {number} ends in no declared label; is it cut short?")
        channels = [_values(field, number) for field in fields]
        series = np.full((max(map(len, channels)), len(channels)), np.nan)
        for index, values in enumerate(channels):
            series[: len(values), index] = values
        first = samples[0] if samples else series
        if len(channels) != first.shape[1] or (
            is_set("@equallength") and len(series) != len(first)
        ):
            raise ValueError(
                f"line {number} has {len(channels)} channels of {len(series)} steps, but the first "
                f"series has {first.shape[1]} of {len(first)}; is it cut short?"
            )
        samples.append(series)
    if not samples:
        raise ValueError("no series follows the @data line")
    return samples, labels if labelled else None


def parse_tsf(text: Iterable[str]) -> tuple[list[NDArray[np.float64]], pd.DataFrame, Step | None]:
    """Each series, a row of attributes for each, and their step."""
    header, lines = _sections(text)
    kinds = {words[1]: words[2] for words in header if words[0] == "@attribute" and len(words) > 2}
    tags = {words[0]: words[1].lower() for words in header if len(words) > 1}
    series: list[NDArray[np.float64]] = []
    rows = []
    for number, line in lines:
        *attributes, values = line.split(":")
        if len(attributes) != len(kinds):
            raise ValueError(
                f"line {number} lacks some of its {len(kinds)} attributes; is it cut short?"
            )
        rows.append(attributes)
        series.append(_values(values, number))
        if tags.get("@equallength") == "true" and len(series[-1]) != len(series[0]):
            raise ValueError(f"line {number} is not as long as the first series; is it cut short?")
    if not series:
        raise ValueError("no series follows the @data line")
    table = pd.DataFrame(rows, columns=list(kinds))
    for name, kind in kinds.items():
        if kind == "date":
            table[name] = pd.to_datetime(table[name], format="%Y-%m-%d %H-%M-%S")
        elif kind == "numeric":
            table[name] = pd.to_numeric(table[name])
    freq = tags.get("@frequency", "").replace("half_hourly", "30min").replace("_minutes", "min")
    return series, table, Step.parse(freq.replace("_seconds", "s")) if freq else None


def _sections(text: Iterable[str]) -> tuple[list[list[str]], Lines]:
    """The words of each header line, and the numbered lines after `@data`."""
    stripped = ((number, line.strip()) for number, line in enumerate(text, 1))
    lines = ((number, line) for number, line in stripped if line and line[0] not in "#%")
    header: list[list[str]] = []
    for number, line in lines:
        tag, *words = line.split()
        if tag.lower() == "@data":
            return header, lines
        if not tag.startswith("@"):
            raise ValueError(f"line {number} is neither a comment nor an @ tag, and precedes @data")
        header.append([tag.lower(), *words])
    raise ValueError("there is no @data line")


def _values(field: str, number: int) -> NDArray[np.float64]:
    try:
        return np.array(field.replace("?", "nan").split(","), np.float64)
    except ValueError as error:
        raise ValueError(f"line {number}: {error}") from None
