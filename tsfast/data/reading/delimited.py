"""Delimited text to a frame. pandas parses it, told everything that it would otherwise guess."""

import io
import re
import warnings
from collections import Counter
from collections.abc import Hashable, Iterator
from functools import partial
from itertools import pairwise
from typing import IO, Any, TextIO

import pandas as pd
from pandas.errors import DtypeWarning, ParserError, ParserWarning

from tsfast.data.log import counted
from tsfast.data.reading.cells import CODE, MISSING, kind_of, proven_mark
from tsfast.data.reading.job import Job
from tsfast.data.reading.layout import Cells, Layout, find_layout
from tsfast.data.reading.lines import Body, decoded, split_line
from tsfast.data.reading.pieces import joined

_HEAD_CHARACTERS = 1 << 18
_CELLS_AT_ONCE = 1 << 21
_HEAD_LINES = 1000
_MOST_LINE_LENGTH = 1 << 24
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_LOSES_DIGITS = re.compile(rf"^(?:[^\S\n]*(?:{CODE})[^\S\n]*$|0\d\.)", re.MULTILINE)
_NAIVE_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ][\d:.]+)?")


def read_delimited(file: IO[bytes], job: Job) -> pd.DataFrame:
    with decoded(file, job) as text:
        head = _head(text)
    separator, last = _separator(head, job), head[-50:]
    room = 1000 + int(1.3 * file.seek(0, io.SEEK_END) * len(last) / max(1, sum(map(len, last))))
    records = [split_line(line, separator) for line in head]
    for index in range(len(records) - 2, -1, -1):  # A name may have a line break in its quotes.
        if head[index].count('"') % 2 == 1 == head[index + 1].count('"') % 2 and records[index + 1]:
            records[index : index + 2] = (
                [],
                split_line(f"{head[index].rstrip()} {head[index + 1]}", separator),
            )
    if (job.header or 0) > len(records):
        raise ValueError(
            f"header is {job.header}, but the file has {counted(len(records), 'line')}"
        )
    layout = find_layout(records, job)
    rows = records[layout.first :]
    names = _names(layout, [cells for cells in rows[:200] if layout.holds_data(cells)])
    double_spaced = len(rows) > 5 and not any(a and b for a, b in pairwise(rows))
    body = Body(file, layout, separator, len(names) == 1 and not double_spaced, job)
    job.place = body.place
    parse = partial(
        pd.read_csv,
        sep=r"\s+" if separator == " " else separator or "\x1f",
        header=None,
        index_col=False,
        names=range(len(names)),
        skip_blank_lines=not body.keeps_blanks,
        skipinitialspace=any(f"{separator} " in line for line in head),
        keep_default_na=False,
        chunksize=max(2000, _CELLS_AT_ONCE // len(names)),
        **_column_options(names, layout, rows, separator, job),
    )
    try:
        strictly = warnings.catch_warnings(action="error", category=ParserWarning)
        with strictly, parse(_Stream(body.blocks())) as pieces:
            warnings.simplefilter("ignore", DtypeWarning)  # Such columns are converted later.
            frame = joined(pieces, room)
    except (ParserError, ParserWarning) as error:
        raise ValueError(body.fault(len(names)) or f"the table cannot be parsed: {error}") from None
    for what, count in body.skipped.items():
        job.note(f"skipped {counted(count, what)}")
    return frame.set_axis(names, axis=1)


class _Stream(io.TextIOBase):
    def __init__(self, blocks: Iterator[str]) -> None:
        self.blocks = filter(None, blocks)

    def read(self, size: int | None = -1, /) -> str:
        return next(self.blocks, "")


def _head(text: TextIO) -> list[str]:
    lines: list[str] = []
    size = 0
    while len(lines) < _HEAD_LINES and (size < _HEAD_CHARACTERS or len(lines) < 50):
        if not (line := text.readline(_MOST_LINE_LENGTH)):
            break
        if len(line) == _MOST_LINE_LENGTH:
            raise ValueError(
                f"line {len(lines) + 1} is longer than {_MOST_LINE_LENGTH:,} characters"
            )
        lines.append(line.lstrip("\ufeff"))
        size += len(line)
    return lines


def _separator(head: list[str], job: Job) -> str:
    """Empty for a single column."""
    if job.separator is not None:
        separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(job.separator, job.separator)
        if len(separator) > 1:
            raise ValueError(
                f"separator must be one character, 'tab' or 'space', not {separator!r}"
            )
        return separator
    lines = [line.strip(" \n") for line in head if line.strip() and not line.startswith("# ")]
    last = [line[:400] for line in lines[-30:]]

    def share_of_values(separator: str) -> float:
        """Dialect detectors go by widths, and so split `Jan 1, 2024;1,5` at its commas."""
        rows = [split_line(line, separator) for line in last]
        kinds = [kind_of(cell) for cells in rows if len(cells) > 1 for cell in cells]
        splits = 2 * sum(len(cells) > 1 for cells in rows) >= len(rows) > 0
        # Split at its decimal comma, `a;b;1,5` is one long text and a number.
        unsplit = sum(cell.count(other) for cells in rows for cell in cells for other in ";\t|")
        return (1 + len(kinds) - kinds.count("text")) / (1 + len(kinds) + unsplit) if splits else 0

    shares = {separator: share_of_values(separator) for separator in ",;\t|"}
    separator = max(shares, key=shares.__getitem__) if any(shares.values()) else ""
    numbers = [kind_of(line[:99].strip('"')) in ("number", "missing") for line in lines[:200]]
    start = numbers.index(True) if 2 * sum(numbers) >= len(numbers) > 0 else 0
    if start and not (separator and separator in lines[start - 1]):
        return ""  # "1,5" is one number under one name, and two under two.
    separator = separator or " " * bool(share_of_values(" "))
    if separator not in ("", ","):
        job.note(f"separated by {_SEPARATORS[separator]}")
    return separator


def _names(layout: Layout, rows: list[Cells]) -> list[Hashable]:
    width = max(len(layout.kinds), len(layout.header or ()), *map(len, rows))
    if layout.header is None:
        return list(range(width))
    names = [" ".join(name.split()) for name in layout.header]
    used = max(i + 1 for i, kind in enumerate(layout.kinds) if kind != "blank")
    if used == len(names) + 1 and layout.kinds[0] != "number":  # R leaves the row names' one out.
        names.insert(0, "")
    filled = max([0] + [i + 1 for cells in rows for i, cell in enumerate(cells) if cell.strip()])
    width = (
        len(names) if filled > len(names) else max(width, len(names))
    )  # The parser then objects.
    return [name or f"Unnamed: {i}" for i, name in enumerate(names + [""] * (width - len(names)))]


def _column_options(
    names: list[Hashable], layout: Layout, rows: list[Cells], separator: str, job: Job
) -> dict[str, Any]:
    """A column goes through as text unless its first rows show that pandas will read it rightly."""
    kinds = (layout.kinds + ["blank"] * len(names))[: len(names)]
    rows = rows[: max(20, 20_000 // len(names))]
    samples = {
        i: [cells[i] for cells in rows if i < len(cells)]
        for i, kind in enumerate(kinds)
        if kind == "number" or (kind == "blank" and not any(any(c[i : i + 1]) for c in rows))
    }
    proofs = {i: proven_mark(cells) for i, cells in samples.items()}
    proven = next((mark for mark, _ in Counter(filter(None, proofs.values())).most_common()), None)
    mark = job.decimal or proven or ("," if separator == ";" else ".")
    if mark == "," == (job.decimal or proven):
        job.note("decimal commas")

    def settle(cells: pd.Series) -> str:
        """For numbers such as 1.234. Spreadsheets pair semicolons with decimal commas."""
        marked = cells[cells.str.contains("[.,]")]
        rounded = separator == "\t" and len(marked) < len(cells)
        usual = {",": ".,", ";": ",", "\t": "" if rounded else "."}.get(separator, ".")
        if proven or all(set(cell) & set(".,") <= set(usual) for cell in marked):
            return mark
        raise ValueError(
            f"{marked.iloc[0]!r} in column {cells.name!r} may have a decimal mark or a thousands "
            "separator; pass decimal='.' or decimal=','"
        )

    job.settle_decimal = settle
    doubtful = not (job.decimal or proven) and separator != ","
    lines = {i: "\n".join(cells) for i, cells in samples.items()}
    fitting = [
        i
        for i, text in lines.items()
        if not (_LOSES_DIGITS.search(text) or (doubtful and ("." in text or "," in text)))
    ]
    plain = set(fitting if mark != separator else [])
    # Marks that start like a number slow the parser down, so it gets only those that were seen.
    marks = {c for c in set().union(*samples.values()) if c.strip().casefold() in MISSING}
    marks |= {"NA", "N/A", "NaN", "nan", "null", "NULL", "#N/A"}
    # pandas parses these without making text of them first, and leaves text where it cannot.
    dates = [
        i
        for i, kind in enumerate(kinds)
        if kind == "date"
        and not job.date_format
        and all(_NAIVE_ISO.fullmatch(cells[i]) for cells in rows[:20] if i < len(cells))
    ]
    return {
        "parse_dates": dates,
        "date_format": "ISO8601",
        "decimal": mark if mark != separator else ".",
        "dtype": {i: "str" for i in range(len(names)) if i not in plain and i not in dates},
        "na_values": {i: ["", *(marks if i in plain else ())] for i in range(len(names))},
    }
