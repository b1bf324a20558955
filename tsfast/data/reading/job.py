"""One reading: the user's options, and what is learnt on the way."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from tsfast.data.log import listed

DUPLICATES = ("error", "mean", "sum", "first", "last")


@dataclass(kw_only=True)
class Job:
    """None leaves a choice to be inferred."""

    time_column: Any = None
    """A name, several that hold a date's parts, or False for none."""
    id_column: Any = None
    """A name, several, or False for none."""
    label_column: Hashable | None = None
    freq: Any = None
    """A pandas frequency, or False to insert no gaps."""
    duplicates: str = "error"
    dayfirst: bool | None = None
    date_format: str | None = None
    timezone: str | None = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    missing: Sequence[Any] | None = None
    """More marks for a missing value. Given any list, -999 and its like are values."""
    encoding: str | None = None
    header: int | None = None
    """The line that holds the names, from 1, or 0 for none."""
    sheet: str | None = None
    series_in: Literal["columns", "rows"] | None = None

    notes: list[str] = field(default_factory=list, init=False)
    place: Callable[[int], str] = field(init=False)
    """Names a row of the loaded table as its file does."""
    settle_decimal: Callable[[Any], str] | None = field(default=None, init=False)
    """For a table from text: the decimal mark of a column that either mark would fit."""

    def __post_init__(self) -> None:
        self.place = lambda row: f"row {row + 1}"
        choices = {
            "duplicates": DUPLICATES,
            "decimal": (".", ","),
            "series_in": ("columns", "rows"),
        }
        for name, allowed in choices.items():
            if getattr(self, name) not in (None, *allowed):
                raise ValueError(f"{name} must be {listed(allowed)}, not {getattr(self, name)!r}")
        if isinstance(self.missing, str | int | float):
            self.missing = [self.missing]

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


class AbsentColumnError(ValueError):
    option: str


@contextmanager
def naming(path: Any) -> Iterator[None]:
    """Puts a file's path in front of what is wrong with it."""
    try:
        yield
    except ValueError as error:
        message = f"{path}: {' '.join(str(error).split())}"
        if not isinstance(error, AbsentColumnError):
            raise ValueError(message) from None
        error.args = (message,)
        raise


def find_columns(wanted: Any, names: Iterable[Hashable], option: str) -> list[Hashable]:
    """The columns that an option names, as spelt, in any letter case, or by a channel's number."""
    names, found = list(names), []
    for name in wanted if isinstance(wanted, list | tuple) else [wanted]:
        alike = [each for each in names if plain(each) in (plain(name), f"channel_{name}")]
        if name not in names and len(alike) != 1:
            error = AbsentColumnError(
                f"{option} names {name!r}, but the columns are {listed(names, 12)}"
            )
            error.option = option
            raise error
        found.append(name if name in names else alike[0])
    return found


def plain(name: Hashable) -> str:
    return str(name).strip().casefold()
