"""Forecasting examples, each centred on its own context in float64."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tsfast.data.gaps import interpolated
from tsfast.data.sweeps import FARTHEST
from tsfast.data.windows import Batch, Positions, Rows, cut, seasonal_naive


@dataclass(frozen=True, eq=False)
class History:
    """Series end to end, with their covariates."""

    values: NDArray[np.float64]
    past: NDArray[np.float32]
    future: NDArray[np.float32]
    """These three are [row, ...], and the others [series, ...]."""
    static: NDArray[np.float32]
    starts: Rows
    levels: NDArray[np.float64]
    scales: NDArray[np.float64]


class Located(NamedTuple):
    series: Rows
    origins: Rows
    channels: Rows | None
    context: NDArray[np.float64]
    """[example, time, channel], without gaps."""
    scales: NDArray[np.float64]

    @property
    def centres(self) -> NDArray[np.float64]:
        return self.context.mean(1, keepdims=True)


@dataclass(frozen=True, eq=False)
class ForecastExamples:
    """An example for each origin and, unless the channels are forecast `jointly`, each channel."""

    history: History
    origins: Positions
    ends: Rows
    """Each series' first row that may not be read."""
    context: int
    horizon: int
    jointly: bool

    def __len__(self) -> int:
        return len(self.origins) * self._copies

    @property
    def _copies(self) -> int:
        return 1 if self.jointly else self.history.values.shape[1]

    def locate(self, indices: Rows, length: int | None = None) -> Located:
        history, length = self.history, length or self.context
        series, origins = self.origins.find(indices // self._copies)
        channels = None if self.jointly else indices % self._copies
        own = (series, slice(None)) if channels is None else (series[:, None], channels[:, None])
        context = cut(
            history.values, origins - length, length, history.starts[series], origins, channels
        )
        context = interpolated(context, np.nan_to_num(history.levels[own])[:, None])
        return Located(series, origins, channels, context, history.scales[own][:, None])

    def truth(self, at: Located) -> NDArray[np.float64]:
        return cut(
            self.history.values,
            at.origins,
            self.horizon,
            at.origins,
            self.ends[at.series],
            at.channels,
        )

    def inputs(self, at: Located) -> dict[str, NDArray]:
        history, first, starts = (
            self.history,
            at.origins - self.context,
            self.history.starts[at.series],
        )
        inputs = {"x": ((at.context - at.centres) / at.scales).astype(np.float32)}
        if history.past.size:
            inputs["past"] = interpolated(
                cut(history.past, first, self.context, starts, at.origins), 0
            )
        if history.future.size:
            known = cut(
                history.future, first, self.context + self.horizon, starts, self.ends[at.series]
            )
            inputs["future"] = interpolated(known, 0)
        if history.static.size:
            inputs["static"] = np.nan_to_num(history.static[at.series])
        return inputs

    def batch(self, indices: Rows) -> Batch:
        at = self.locate(indices)
        # A series that was constant while its scale was taken must not outweigh all others.
        target = ((self.truth(at) - at.centres) / at.scales).clip(-FARTHEST, FARTHEST)
        return self.inputs(at), target.astype(np.float32)

    def seasonal_naive(self, indices: Rows, season: int) -> NDArray[np.float64]:
        recent = self.locate(indices, max(season, self.context)).context
        return seasonal_naive(recent, season, self.horizon)
