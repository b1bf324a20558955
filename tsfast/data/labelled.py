"""Series to classify, from a file or a long frame, and as training examples."""

import os
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tsfast.data.samples import Samples
from tsfast.data.windows import Batch, Rows, Subset

_VALIDATION_SHARE = 0.15


class Labelled(NamedTuple):
    samples: Samples
    labels: NDArray | None
    names: Any
    channels: list[Hashable]


def is_long(data: Any) -> bool:
    """Any other frame is [sample, time], as scikit-learn has it."""
    if isinstance(data, str | os.PathLike):
        return True
    known = getattr(data, "attrs", {}).get("tsfast", {})
    return bool(known.get("id_column")) or "unique_id" in list(getattr(data, "columns", ()))


def as_labelled(data: Any, columns: Sequence[Hashable] | None = None) -> Labelled:
    from tsfast.data.panel import as_panel  # It imports pandas, which arrays can do without.

    panel = as_panel(data, columns)
    if panel.names is None:
        raise ValueError(
            "the table is one series; read it with an id_column, or with series_in='rows'"
        )
    labels = None
    if (label := panel.source.label) is not None:
        series = np.repeat(np.arange(len(panel.starts)), panel.lengths)
        labels = one_label_each(panel.source.frame[label], series, panel.names)
    equal = np.ptp(panel.lengths) == 0
    shape = len(panel.starts), -1, len(panel.channels)
    samples = panel.values.reshape(shape) if equal else np.split(panel.values, panel.starts[1:])
    return Labelled(samples, labels, panel.names, panel.channels)


def one_label_each(column: Any, series: Rows, names: Any) -> NDArray | None:
    """From a label in any rows of each series. None if the column is empty."""
    by_series = column.groupby(series)
    if (counts := by_series.nunique()).max() > 1 or counts.min() == 0 < counts.max():
        wrong = (counts != 1).idxmax()
        raise ValueError(
            f"series {names[wrong]} has {counts[wrong]} labels in {column.name!r}, not one"
        )
    return np.asarray(by_series.first().tolist()) if counts.max() else None


@dataclass(frozen=True, eq=False)
class LabelledExamples:
    inputs: dict[str, NDArray]
    codes: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.codes)

    def batch(self, indices: Rows) -> Batch:
        return {name: array[indices] for name, array in self.inputs.items()}, self.codes[indices]

    def split(self, seed: int) -> tuple[Subset, Subset]:
        """For training and validation. Every class is trained on, and if it can be, validated."""
        random, held_out = np.random.default_rng(seed), np.zeros(len(self), bool)
        order = random.permutation(len(self))
        order = order[self.codes[order].argsort(kind="stable")]
        for members in np.split(order, np.flatnonzero(np.diff(self.codes[order])) + 1):
            held_out[
                members[: min(int(np.ceil(_VALIDATION_SHARE * len(members))), len(members) - 1)]
            ] = True
        if not held_out.any():
            raise ValueError("some class must have two series, so that one can be held out")
        return Subset(self, np.flatnonzero(~held_out)), Subset(self, np.flatnonzero(held_out))
