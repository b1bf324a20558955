"""Finding the table among a file's lines: its header, its first row and its columns' kinds."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise, zip_longest

from tsfast.data.log import counted
from tsfast.data.reading.cells import Kind, kind_of
from tsfast.data.reading.job import Job

Cells = list[str]

_VALUES = ("number", "date")
_MOST_CELLS = 4000
_UNIT = re.compile(
    r"[(\[].*[)\]]|.{0,4}[%°/²³].{0,5}|[-#]|(?i:k?wh?|[mk]?[mgsv]|h?pa|deg\w*|units?|eur|usd)"
)


@dataclass(frozen=True)
class Layout:
    kinds: list[Kind]
    first: int = 0
    """The first record of data."""
    header: Cells | None = None

    def holds_data(self, cells: Cells, strictly: bool = False) -> bool:
        """A row with a date is data whatever else it holds, so that a bad cell cannot hide it."""
        found = list(
            zip_longest(self.kinds, map(kind_of, cells[: len(self.kinds)]), fillvalue="blank")
        )
        if "date" in self.kinds:
            return ("date", "date") in found
        numbers = [kind for expected, kind in found if expected == "number"]
        wrong = sum(kind in ("text", "date") for kind in numbers)
        filled = [kind for expected, kind in found if expected == "text" and kind != "blank"]
        if strictly and (wrong or ("text" in self.kinds and not filled)):
            return False
        return 2 * wrong <= len(numbers) - (numbers[0] == "text") and bool(
            {"number", "missing"} & {*numbers}
        )

    def is_comment(self, cells: Cells) -> bool:
        return (
            bool(cells) and cells[0].lstrip().startswith("#") and not self.holds_data(cells, True)
        )


def find_layout(records: list[Cells], job: Job) -> Layout:
    rows = [(index, cells) for index, cells in enumerate(records) if any(map(str.strip, cells))]
    if not rows:
        raise ValueError("the file is empty")
    body = [cells for index, cells in rows if index >= (job.header or 0)]
    layout = Layout(_kinds(body))
    if job.header is not None:
        return Layout(layout.kinds, job.header, records[job.header - 1] if job.header else None)
    at = next((i for i in range(len(rows)) if _starts_data(layout, rows, i)), 0)
    if (
        at > 1
        and "date" not in layout.kinds
        and _is_spoilt(rows[at - 1][1], rows[at - 2][1], layout)
    ):
        at -= 1
    elif not (at and _is_full(rows[at - 1][1], layout)) and _counts_columns(
        rows[at][1], layout, rows[at + 1 : at + 2]
    ):
        at += 1
    if at == len(rows):
        raise ValueError("the file has a header but no rows")
    header = _header([cells for _, cells in rows[max(0, at - 3) : at]], layout)
    if skipped := at - (header is not None):
        job.note(f"skipped {counted(skipped, 'line')} above the table")
    if header is None:
        job.note("no header")
    after_header = len(layout.kinds) == 1 and header is not None  # An empty line there is a gap.
    return Layout(layout.kinds, rows[at - 1][0] + 1 if after_header else rows[at][0], header)


def _kinds(rows: list[Cells]) -> list[Kind]:
    """By a majority of the last rows that hold any value, which are past any preamble."""
    voters: list[list[Kind]] = []
    for cells in reversed(rows):
        kinds = [kind_of(cell) for cell in cells]
        if set(kinds) & set(_VALUES) and not (cells[0].startswith("# ") and kinds[0] == "text"):
            voters.append(kinds)
        if len(voters) >= max(7, min(60, _MOST_CELLS // len(cells))):
            break
    if not voters:
        raise ValueError("the file has no rows of numbers")
    width = Counter(map(len, voters)).most_common(1)[0][0]
    width = max(map(len, voters)) if len({len(v) for v in voters}) > len(voters) / 2 else width
    columns = list(zip_longest(*voters, fillvalue="blank"))[:width]
    votes = [Counter(k for k in column if k not in ("blank", "missing")) for column in columns]
    kinds = [tally.most_common(1)[0][0] if tally else "blank" for tally in votes]
    if not set(kinds) & set(_VALUES):
        raise ValueError("the file has no column of numbers")
    return kinds


def _starts_data(layout: Layout, rows: list[tuple[int, Cells]], at: int) -> bool:
    """A title can look like a row, as a lone year does, but then a header follows it."""
    cells = rows[at][1]
    if layout.is_comment(cells) or not layout.holds_data(cells):
        return False
    if "number" in layout.kinds and len(layout.kinds) > 1 and at + 1 < len(rows):
        next_rows = [following for _, following in rows[at + 1 : at + 4]]
        for header, row in pairwise(next_rows):
            alone = _is_full(header, layout) and set(map(kind_of, header)) <= {"text", "blank"}
            if alone and layout.holds_data(row) and not any(header == c for _, c in rows[:at]):
                return layout.is_comment(header)
    return True


def _is_spoilt(cells: Cells, above: Cells, layout: Layout) -> bool:
    """Whether this is a first row with a bad cell, which must not pass for the header."""
    pairs = zip(layout.kinds, map(kind_of, cells), strict=False)
    names = set(map(kind_of, above)) == {"text"} and len(above) == len(cells)
    return names and ("number", "number") in pairs


def _counts_columns(cells: Cells, layout: Layout, following: list[tuple[int, Cells]]) -> bool:
    """Whether a row that could be data is a header of years, or of pandas's 0, 1, 2."""
    pairs = zip(layout.kinds, cells, strict=False)
    names = [cell.strip() for kind, cell in pairs if kind == "number" and cell.strip()]
    if not names or not all(name.isdecimal() for name in names) or not following:
        return False
    numbers = [int(name) for name in names]
    whole_below = all(
        cell.strip().isdecimal() for cell in following[0][1] if kind_of(cell) == "number"
    )
    rising = numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    years = 1800 <= numbers[0] <= 2100 and len(numbers) >= 3
    counted_off = numbers[0] == 0 or (numbers[0] == 1 and len(numbers) >= 3)
    return rising and (years or (counted_off and not whole_below and len(layout.kinds) > 1))


def _is_full(cells: Cells, layout: Layout) -> bool:
    """Whether it names most of the columns that hold anything. The first often has no name."""
    pairs = list(zip_longest(layout.kinds, cells[: len(layout.kinds)], fillvalue=""))
    named = [bool(cell.strip()) for kind, cell in pairs if kind != "blank"]
    return 2 * sum(named[1:]) >= len(named) - 1 and any(named[1:] or named)


def _header(above: list[Cells], layout: Layout) -> Cells | None:
    """The nearest row that names the columns, passing over one of units or of repeated labels."""
    above = [[re.sub(r"^\s*#+\s*(?=\S)", "", cells[0]), *cells[1:]] for cells in above]
    full = [cells for cells in above if _is_full(cells, layout)]
    for cells in reversed(full):
        names = [cell.strip() for cell in cells[1:] if cell.strip()]
        units = names and 2 * sum(bool(_UNIT.fullmatch(name)) for name in names) > len(names)
        if cells is full[0] or not (units or (len(set(names)) == 1 < len(names))):
            return cells
    return None
