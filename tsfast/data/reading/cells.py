"""What the text of a cell holds, and columns of such text as numbers."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import pandas as pd

from tsfast.data.reading.dates import looks_like_date
from tsfast.data.reading.job import Job

Kind = Literal["blank", "missing", "number", "date", "text"]

MISSING = {
    "na",
    "n/a",
    "n.a.",
    "nan",
    "-nan",
    "nat",
    "null",
    "none",
    "nil",
    "missing",
    "<na>",
    "\\n",
}
MISSING |= {"-", "--", "---", "\u2013", "\u2014", "?", ".", "..", "...", "n/d", "nd", "#n/a", "#na"}
MISSING |= {"#div/0!", "#value!", "#ref!", "#num!", "#null!", "#name?", "#nv"}

CODE = r"0\d+|\d{19,}"

_SENTINELS = (-999, -9999, -99999, -999.9, -9999.9, -999.99, -999.25)
_SPACES = " '\u2019\u00a0\u202f\u2009"
_NARROW = {0xFF00 + code: 0x20 + code for code in range(1, 95)} | {0x2212: ord("-")}
_UNITS = re.compile(r"\s*([$€£¥₹%]|\b(USD|EUR|GBP|CHF)\b)\s*")
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]*)?")
_ONLY_UNSIGNED = re.compile(r"\((.*)\)|(.*\d)-")


def _style(mark: str, other: str) -> re.Pattern[str]:
    group = f"[{other}{_SPACES}]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}})"
    digits = rf"(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+)?"
    return re.compile(rf"[-+]?(?:{digits}|inf|infinity)", re.IGNORECASE)


_STYLES = {".": _style(".", ","), ",": _style(",", ".")}
_TO_PYTHON = {
    ".": str.maketrans("", "", "," + _SPACES),
    ",": str.maketrans(",", ".", "." + _SPACES),
}


def _bare(cell: str) -> str:
    """Without currency signs and the like, and with a negative sign in front."""
    cell = _UNITS.sub("", cell.translate(_NARROW)).strip().removeprefix("'")
    negative = _ONLY_UNSIGNED.fullmatch(cell)
    return f"-{negative[1] or negative[2]}" if negative else cell


def marks_of(cell: str) -> set[str]:
    """The decimal marks under which `cell` is a number."""
    bare = _bare(cell)
    return {mark for mark, style in _STYLES.items() if style.fullmatch(bare)}


@lru_cache(1 << 12)
def kind_of(cell: str) -> Kind:
    cell = cell.strip()
    if _PLAIN_NUMBER.fullmatch(cell):
        return "number"
    if not cell or cell.casefold() in MISSING:
        return "missing" if cell else "blank"
    return "number" if marks_of(cell) else "date" if looks_like_date(cell) else "text"


def proven_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark of the first number that only one of them fits."""
    marked = (marks_of(cell) for cell in cells if "." in cell or "," in cell)
    return next((marks.pop() for marks in marked if len(marks) == 1), None)


def is_code(cell: str) -> bool:
    """Whether reading these digits as a number would lose some."""
    return re.fullmatch(CODE, cell.strip()) is not None


def as_numbers(column: pd.Series, job: Job) -> pd.Series:
    """`column` as numbers if most of it is, and otherwise as it was."""
    if column.dtype.kind in "iuf":
        return _without_sentinels(column, job)
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype):
        return column
    marks = MISSING | {"", *(str(mark).strip().casefold() for mark in job.missing or ())}
    codes, cells = pd.factorize(column)
    cells = cells.tolist()
    texts = {
        i: c
        for i, c in enumerate(cells)
        if isinstance(c, str) and c.strip().casefold() not in marks
    }
    others = {i: float(c) for i, c in enumerate(cells) if isinstance(c, int | float | np.number)}
    sample = list(texts.values())[:: 1 + len(texts) // 200]
    numeric = len(others) + len(texts) * np.mean([bool(marks_of(c)) for c in sample] or [False])
    if len(texts) + len(others) > 2 * numeric or any(map(is_code, sample)):
        return trimmed(column, job, cells)
    if not texts and len(others) + sum(isinstance(c, str) for c in cells) < len(cells):
        return column  # Of dates or other objects.

    mark = job.decimal or proven_mark(texts.values())
    if mark is None and any("." in cell or "," in cell for cell in texts.values()):
        mark = job.settle_decimal(pd.Series(texts, name=column.name)) if job.settle_decimal else "."
    if mark == ",":
        job.note("decimal commas")
    values = np.full(len(cells) + 1, np.nan)  # The last one serves code -1.
    values[list(others)] = list(others.values())
    style, table = _STYLES[mark or "."], _TO_PYTHON[mark or "."]
    for i, cell in texts.items():
        if not style.fullmatch(bare := _bare(cell)):
            place = job.place(column.index[np.argmax(codes == i)])
            raise ValueError(
                f"column {column.name!r} holds {cell!r} in {place}, "
                f"which is no number with {mark or '.'!r} as its decimal mark; "
                f"correct it, or pass missing={cell!r} to make it a gap"
            )
        values[i] = float(bare.translate(table)) / (100 if "%" in cell else 1)
    if units := {match[1] for cell in texts.values() if (match := _UNITS.search(cell))}:
        if len(units) > 1:
            raise ValueError(
                f"column {column.name!r} mixes the units {' and '.join(sorted(units))}"
            )
        job.note("percentages as fractions" if units == {"%"} else f"amounts without {units.pop()}")
    return _without_sentinels(pd.Series(values[codes], column.index, name=column.name), job)


def trimmed(column: pd.Series, job: Job, distinct: list[Any] | None = None) -> pd.Series:
    """Text from a file without stray spaces, which would make two series of one."""
    if job.settle_decimal is None or column.dtype.kind != "O":
        return column
    cells = pd.Index(column.unique()).dropna().tolist() if distinct is None else distinct
    clean = {cell: " ".join(str(cell).replace("\0", " ").split()) for cell in cells}
    if all(cell == text for cell, text in clean.items()):
        return column
    job.note(f"spaces trimmed in {column.name!r}")
    return column.map(clean)


def _without_sentinels(column: pd.Series, job: Job) -> pd.Series:
    """Loggers write -999 for a missing value. It is taken so only far below all other values."""
    if job.missing is not None:
        stated = [float(mark) for mark in job.missing if _STYLES["."].fullmatch(str(mark))]
        return column.mask(column.isin(stated)) if stated else column
    if (
        job.settle_decimal is None
        or (least := np.fmin.reduce(column.to_numpy(), initial=0)) not in _SENTINELS
    ):
        return column
    rest = column.mask(column == least)
    if not rest.min() > least / 10:
        return column
    job.note(f"{least:g} as missing")
    return rest
