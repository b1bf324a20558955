"""Tables to and from files."""

import os
import re
import warnings
from pathlib import Path
from typing import TextIO

import pandas as pd
from pandas.errors import EmptyDataError, ParserError, ParserWarning

from tsfast.data.times import parse_times, time_column

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_VALUE = r"[-+.]*\d[-+\d.eE:/ TZ]*"  # A number or a timestamp.


def read(path: str | os.PathLike[str]) -> pd.DataFrame:
    """A comma-separated UTF-8 file with a header line, as a frame with its timestamps parsed."""
    path = Path(path)
    try:
        with warnings.catch_warnings(action="error", category=ParserWarning):
            frame = pd.read_csv(path, index_col=False, skip_blank_lines=False, low_memory=False)
    except EmptyDataError:
        raise ValueError(f"{path} is empty, or its first line is") from None
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8'") from None
    except (ParserError, ParserWarning, EOFError) as error:
        raise ValueError(
            f"{path} is not a comma-separated table with one header line: {str(error).strip()}"
        ) from None
    if len(frame.columns) == 1 and any(mark in frame.columns[0] for mark in ";\t|"):
        raise ValueError(f"{path} must be separated by commas; its header is {frame.columns[0]!r}")
    if all(re.fullmatch(_VALUE, name.strip()) for name in frame.columns):
        raise ValueError(f"the first line of {path} holds values; add a line of column names")

    filled = frame.notna()
    unnamed = frame.columns.str.fullmatch(r"Unnamed: \d+")
    frame = frame.loc[:, filled.any() | ~unnamed]
    column = time_column(frame)
    rows = filled.any(axis=1)
    if column is None:  # An empty line between values is then a missing value.
        return frame[rows[::-1].cummax()[::-1]]
    frame = frame[rows].reset_index(drop=True)
    return frame.assign(**{str(column): parse_times(frame[column])})


def write_csv(frame: pd.DataFrame, target: Path | TextIO) -> None:
    """Text that a spreadsheet would run as a formula is written with a leading apostrophe."""

    def as_text(value: object) -> object:
        return (
            f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
        )

    text = {name: frame[name].map(as_text) for name in frame.select_dtypes(["object", "string"])}
    frame.assign(**text).rename(columns=as_text).to_csv(target, index=False)
