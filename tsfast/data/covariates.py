"""Columns of numbers or text as standardised inputs."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tsfast.data.encoding import Rule, encode, finite_numbers, width_of
from tsfast.data.reading.job import find_columns

_MOST_CATEGORIES = 200


@dataclass(frozen=True)
class Encoder:
    columns: dict[Hashable, Rule]

    @classmethod
    def fit(cls, frame: pd.DataFrame, names: Sequence[Hashable], coded: bool = False) -> "Encoder":
        columns: dict[Hashable, Rule] = {}
        for name in find_columns(list(names), frame, "a covariate"):
            column = frame[name].dropna()
            if column.dtype.kind in "biuf":
                numbers = finite_numbers(name, column.to_numpy(np.float64))
                columns[name] = (
                    {"mean": numbers.mean(), "scale": numbers.std() or 1.0}
                    if len(column)
                    else {"mean": 0.0, "scale": 1.0}
                )
            elif coded:
                columns[name] = {"categories": sorted(map(str, column.unique())), "coded": True}
            elif column.nunique() <= _MOST_CATEGORIES:
                columns[name] = {"categories": sorted(map(str, column.unique()))}
            else:
                raise ValueError(
                    f"covariate {name!r} has more than {_MOST_CATEGORIES} different texts"
                )
        return cls(columns)

    @property
    def width(self) -> int:
        return sum(map(width_of, self.columns.values()))

    def transform(self, frame: pd.DataFrame) -> NDArray[np.float32]:
        """[row, width], with NaN for a missing number, and zeros for a text not seen in fitting."""
        parts = [np.empty((len(frame), 0), np.float32)]
        for name, rule in self.columns.items():
            column = frame[find_columns(name, frame, "a covariate")[0]]
            if "categories" in rule:
                parts.append(encode(name, rule, column.astype(str).to_numpy(object)))
            else:
                parts.append(encode(name, rule, column.to_numpy(np.float64, na_value=np.nan)))
        return np.concatenate(parts, 1)
