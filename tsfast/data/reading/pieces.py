"""Joining the pieces of a large table without holding it twice."""

from collections.abc import Iterable
from itertools import chain

import numpy as np
import pandas as pd


class _Column:
    """Pieces of one NumPy dtype go straight to their place. Pages left untouched cost nothing."""

    def __init__(self, room: int) -> None:
        self.room, self.count = room, 0
        self.values: np.ndarray | None = None
        self.others: list[pd.Series] = []

    def add(self, piece: pd.Series) -> None:
        if self.values is None and not self.others and piece.dtype.kind in "ifM":
            self.values = (
                np.empty(self.room, piece.dtype) if isinstance(piece.dtype, np.dtype) else None
            )
        end = self.count + len(piece)
        if (
            self.values is None
            or self.others
            or piece.dtype != self.values.dtype
            or end > self.room
        ):
            self.others.append(piece)
        else:
            self.values[self.count : end], self.count = piece.to_numpy(), end

    def whole(self) -> pd.Series:
        first = [] if self.values is None else [pd.Series(self.values[: self.count], copy=False)]
        parts, self.others = first * bool(self.count) + self.others, []
        return (
            parts[0].reset_index(drop=True)
            if len(parts) == 1
            else pd.concat(parts, ignore_index=True)
        )


def joined(pieces: Iterable[pd.DataFrame], room: int) -> pd.DataFrame:
    """`room` is a generous guess at the number of rows."""
    rest = iter(pieces)
    first, second = next(rest), next(rest, None)
    if second is None:
        return first
    columns = {name: _Column(room) for name in first}
    for piece in chain([first, second], rest):
        for name, values in piece.items():
            columns[name].add(values)
    return pd.DataFrame({name: column.whole() for name, column in columns.items()}, copy=False)
