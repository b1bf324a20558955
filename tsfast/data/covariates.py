"""Columns of numbers or text as standardised inputs."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tsfast.data.reading.job import find_columns

_MOST_CATEGORIES = 200


@dataclass(frozen=True)
class Encoder:
    columns: dict[Hashable, dict[str, Any]]
    """For each, its `mean` and `scale` or its `categories`."""

    @classmethod
    def fit(cls, frame: pd.DataFrame, names: Sequence[Hashable]) -> "Encoder":
        columns: dict[Hashable, dict[str, Any]] = {}
        for name in find_columns(list(names), frame, "a covariate"):
            column = frame[name].dropna()
            if column.dtype.kind in "biuf":
                numbers = _finite(column)
                columns[name] = (
                    {"mean": numbers.mean(), "scale": numbers.std() or 1.0}
                    if len(column)
                    else {"mean": 0.0, "scale": 1.0}
                )
            elif column.nunique() <= _MOST_CATEGORIES:
                columns[name] = {"categories": sorted(map(str, column.unique()))}
            else:
                raise ValueError(
                    f"covariate {name!r} has more than {_MOST_CATEGORIES} different texts"
                )
        return cls(columns)

    @property
    def width(self) -> int:
        return sum(len(rule.get("categories", [0])) for rule in self.columns.values())

    def transform(self, frame: pd.DataFrame) -> NDArray[np.float32]:
        """[row, width], with NaN for a missing number, and zeros for a text not seen in fitting."""
        parts = [np.empty((len(frame), 0), np.float32)]
        for name, rule in self.columns.items():
            column = frame[find_columns(name, frame, "a covariate")[0]]
            if "categories" in rule:
                codes = pd.Index(rule["categories"]).get_indexer(column.astype(str))
                parts.append(codes[:, None] == np.arange(len(rule["categories"])))
            else:
                parts.append(((_finite(column) - rule["mean"]) / rule["scale"])[:, None])
        return np.concatenate(parts, 1, dtype=np.float32, casting="unsafe")


def _finite(column: pd.Series) -> NDArray[np.float64]:
    numbers = column.to_numpy(np.float64, na_value=np.nan)
    if np.isinf(numbers).any():
        raise ValueError(f"covariate {column.name!r} holds an infinite value")
    return numbers
