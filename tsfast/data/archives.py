"""The text formats of the public archives: `.ts` (UCR and UEA) and `.tsf` (Monash)."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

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
