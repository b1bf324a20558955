"""The lines of a text file, and which of them belong to its table."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import IO, TextIO

import chardet

from tsfast.data.log import counted
from tsfast.data.reading.job import Job
from tsfast.data.reading.layout import Cells, Layout

# Among more candidates, a table's few letters make the detector mistake Western text for others.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_ENCODING_BYTES = 1 << 21
_BLOCK = 1 << 17
_MOST_FOOTER_LINES = 100


@contextmanager
def decoded(file: IO[bytes], job: Job) -> Iterator[TextIO]:
    if job.encoding is None:
        sample = file.read(_ENCODING_BYTES)
        found = chardet.detect(sample, include_encodings=_ENCODINGS, max_bytes=_ENCODING_BYTES)
        if found["encoding"] is None:
            raise ValueError("the file is binary, not text; give it the ending of its real format")
        job.encoding = found["encoding"].replace("ascii", "utf-8")  # Only the start was seen.
        if not job.encoding.lower().startswith("utf"):
            job.note(f"text in {job.encoding} (if names look wrong, pass encoding)")
    file.seek(0)
    try:
        text = io.TextIOWrapper(file, job.encoding)
    except LookupError:
        raise ValueError(f"there is no encoding called {job.encoding!r}") from None
    try:
        yield text
    except UnicodeError as error:
        raise ValueError(f"the file is not all {job.encoding} ({error}); pass encoding") from None
    finally:
        if not file.closed:  # A reader that stopped early may be collected after its file.
            text.detach()


def split_line(line: str, separator: str) -> Cells:
    if not separator or not line.strip():
        return [line.strip().strip('"')] if line.strip() else []
    line = " ".join(line.split()) if separator == " " else line
    try:
        return next(csv.reader([line.rstrip("\n")], delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise ValueError(f"the file is not a table: {error}") from None


class Body:
    """The lines of the table, without comments, repeated headers and footers."""

    def __init__(
        self, file: IO[bytes], layout: Layout, separator: str, keeps_blanks: bool, job: Job
    ) -> None:
        self.file, self.layout, self.separator, self.job = file, layout, separator, job
        self.keeps_blanks = keeps_blanks
        self.skipped: Counter[str] = Counter()

    def blocks(self) -> Iterator[str]:
        for block, last in self._raw_blocks():
            name = max(self.layout.header or [""], key=len)
            if last or "#" in block or (name and name[0] in block and name in block):
                block = "".join(filter(None, self._lines(block, last)))
            yield block

    def place(self, row: int) -> str:
        return f"line {next(islice(self._numbered(), row, None))[0]}"

    def fault(self, width: int) -> str | None:
        quoted_since = None
        for number, line in self._numbered():
            if quoted_since is None and len(cells := split_line(line, self.separator)) > width:
                return (
                    f"line {number} has {len(cells)} fields, but the table has {width}; "
                    "quote values that hold the separator, or pass separator or header"
                )
            if line.count('"') % 2:
                quoted_since = None if quoted_since else number
        return f"the quote opened in line {quoted_since} never closes" if quoted_since else None

    def _numbered(self) -> Iterator[tuple[int, str]]:
        lines = (line for pair in self._raw_blocks() for line in self._lines(*pair))
        for number, line in enumerate(lines, self.layout.first + 1):
            if line and (self.keeps_blanks or line.strip(" \n")):
                yield number, line

    def _raw_blocks(self) -> Iterator[tuple[str, bool]]:
        """Whole lines, and whether they are the last ones, which hold all of any footer."""
        with decoded(self.file, self.job) as text:
            for _ in range(self.layout.first):
                text.readline()
            block = (text.read(_BLOCK) + text.readline()).lstrip("\ufeff")
            while len(following := text.read(_BLOCK) + text.readline()) >= _BLOCK:
                yield block, False
                block = following
            yield block + following, True

    def _lines(self, block: str, last: bool) -> list[str]:
        """With an empty string in place of each line that is no part of the table."""
        lines = io.StringIO(block.removesuffix("\x1a")).readlines()
        if last:
            self._drop_footer(lines)
        name = max(self.layout.header or [""], key=len)
        for index, line in enumerate(lines):
            if "#" in line[:3] or (name and name in line):
                cells = split_line(line.lstrip("\ufeff"), self.separator)
                repeated = cells == self.layout.header and not self.layout.holds_data(cells)
                if repeated or self.layout.is_comment(cells):
                    self.skipped["repeated header" if repeated else "comment line"] += 1
                    lines[index] = ""
        return lines

    def _drop_footer(self, lines: list[str]) -> None:
        layout = self.layout
        footer: list[str] = []
        for index in reversed(range(len(lines))):
            cells = split_line(lines[index], self.separator)
            filled = [cell for cell in cells if cell.strip()]
            is_data = bool(filled) and layout.holds_data(cells) and not layout.is_comment(cells)
            begun = is_data or (
                bool(filled) and re.fullmatch(r"[-+\d./: T]+", filled[0]) is not None
            )
            if begun and not lines[index].endswith("\n") and self._is_short(cells, lines[:index]):
                raise ValueError(f"the file is truncated: it ends in {lines[index][-40:]!r}")
            total = bool(filled) and re.fullmatch(r"(?i)\s*(grand )?(total|sum)\w*:?", filled[0])
            if (begun and not (total and "date" not in layout.kinds)) or len(
                footer
            ) > _MOST_FOOTER_LINES:
                break
            footer += filled[:1]
            lines[index] = ""
        if footer:
            self.job.note(
                f"skipped {counted(len(footer), 'footer line')} from {footer[-1][:30]!r} on"
            )

    def _is_short(self, cells: Cells, before: list[str]) -> bool:
        widths = {len(split_line(line, self.separator)) for line in before[-20:] if line.strip()}
        return len(cells) < min(widths, default=len(self.layout.header or ()))
