"""Windows cut from series a batch at a time, never all at once."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.int64]
Batch = tuple[dict[str, NDArray], NDArray]
"""A model's keyword arguments, and its target. NaN in the target is not scored."""

_CELLS_PER_BATCH = 1 << 17


class Examples(Protocol):
    def __len__(self) -> int: ...

    def batch(self, indices: Rows) -> Batch: ...


@dataclass(frozen=True, eq=False)
class Positions:
    """Every `stride`th row in [first, last) of each series, numbered without being listed."""

    first: Rows
    last: Rows
    stride: int = 1

    @cached_property
    def _totals(self) -> Rows:
        return np.append(0, np.maximum(-((self.first - self.last) // self.stride), 0).cumsum())

    def __len__(self) -> int:
        return int(self._totals[-1])

    def find(self, numbers: Rows) -> tuple[Rows, Rows]:
        """The series and the row of each."""
        series = self._totals.searchsorted(numbers, "right") - 1
        return series, self.first[series] + self.stride * (numbers - self._totals[series])


def cut(
    values: NDArray, first: Rows, length: int, starts: Rows, ends: Rows, channel: Rows | None = None
) -> NDArray:
    """[window, length, channel] from the rows `first` on, with NaN outside [starts, ends).

    With `channel`, each window has only its own one.
    """
    rows = first[:, None] + np.arange(length)
    outside = (rows < starts[:, None]) | (rows >= ends[:, None])
    rows = rows.clip(0, len(values) - 1)
    windows = values[rows] if channel is None else values[rows, channel[:, None]][:, :, None]
    windows[outside] = np.nan
    return windows


def seasonal_naive(context: NDArray, season: int, horizon: int) -> NDArray:
    """[window, horizon, channel]: the last season, repeated."""
    return context[:, np.arange(horizon) % season - season]


def in_batches(count: int, size: int) -> Iterator[Rows]:
    return (np.arange(start, min(start + size, count)) for start in range(0, count, size))


def cut_in_bulk(examples: Examples, order: Rows) -> Iterator[Batch]:
    """The batch of each row of `order`. Small ones are cut together, which spares NumPy calls."""
    first, together, size = 0, 1, order.shape[1]
    while first < len(order):
        rows = order[first : first + together]
        inputs, target = examples.batch(rows.ravel())
        for part in (slice(at, at + size) for at in range(0, rows.size, size)):
            yield {name: array[part] for name, array in inputs.items()}, target[part]
        cells = target.size + sum(array.size for array in inputs.values())
        first, together = first + len(rows), max(1, _CELLS_PER_BATCH * len(rows) // cells)


def windows_at_once(length: int, channels: int) -> int:
    """How many to predict in one call, so that memory stays bounded."""
    return max(1, min(1024, _CELLS_PER_BATCH // (length * channels)))


def spread_evenly(count: int, most: int) -> Rows:
    """Up to `most` of the numbers under `count`, in no step with any season."""
    if count <= most:
        return np.arange(count)
    edges = np.arange(most + 1) * count // most
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])


@dataclass(frozen=True, eq=False)
class Subset:
    examples: Examples
    numbers: Rows

    def __len__(self) -> int:
        return len(self.numbers)

    def batch(self, indices: Rows) -> Batch:
        return self.examples.batch(self.numbers[indices])


@dataclass(frozen=True)
class ForecastWindows:
    """The windows of the papers' protocols, on values that are already scaled."""

    values: NDArray[np.float32]
    """[time, series]"""
    marks: NDArray[np.float32] | None
    context: int
    horizon: int
    origins: range
    """The first forecast step of each window."""

    def __len__(self) -> int:
        return len(self.origins)

    def batch(self, indices: Rows) -> Batch:
        origins = (self.origins.start + self.origins.step * indices)[:, None]
        past = origins + np.arange(-self.context, 0)
        inputs = {"x": self.values.take(past, 0)}
        if self.marks is not None:
            inputs["marks"] = self.marks.take(past, 0)
        return inputs, self.values.take(origins + np.arange(self.horizon), 0)


def origins_within(first: int, end: int, context: int, horizon: int) -> range:
    """Of every window whose targets lie in rows [first, end). Its context may start earlier."""
    return range(max(first, context), end - horizon + 1)
