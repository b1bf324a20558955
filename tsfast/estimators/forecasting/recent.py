"""The last rows of each series, which are all that a forecast needs."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tsfast.data.covariates import Encoder
from tsfast.data.frames import times_as_state, times_from_state
from tsfast.data.log import listed
from tsfast.data.panel import Panel, as_frame
from tsfast.data.steps import Step
from tsfast.data.windows import Positions, Rows, cut
from tsfast.estimators.forecasting.examples import ForecastExamples, History

if TYPE_CHECKING:
    from tsfast.estimators.forecasting.forecaster import Forecaster

_SERIES_AT_ONCE = 2000


@dataclass(frozen=True, eq=False)
class Recent:
    """Arrays are [series, time, ...] or [series, ...]."""

    values: NDArray[np.float64]
    past: NDArray[np.float32]
    future: NDArray[np.float32]
    static: NDArray[np.float32]
    levels: NDArray[np.float64]
    scales: NDArray[np.float64]
    channels: list[Hashable]
    ids: dict[Hashable, NDArray]
    """Each id column's value for each series."""
    time: Hashable
    names: pd.Index | None
    last: pd.Index
    step: Step

    @classmethod
    def of(
        cls,
        panel: Panel,
        series: Rows,
        ends: Rows,
        fitted: "Forecaster",
        levels: NDArray,
        scales: NDArray,
    ) -> "Recent":
        length, starts, frame = fitted.input_size_, panel.starts[series], panel.source.frame
        values = np.empty((len(series), length, len(panel.channels)))
        for some in (
            slice(at, at + _SERIES_AT_ONCE) for at in range(0, len(series), _SERIES_AT_ONCE)
        ):
            values[some] = cut(panel.values, ends[some] - length, length, starts[some], ends[some])

        def covariates(encoder: Encoder) -> NDArray[np.float32]:
            if not encoder.columns:
                return np.empty((len(series), length, 0), np.float32)
            rows = np.maximum(ends[:, None] + np.arange(-length, 0), starts[:, None])
            return encoder.transform(frame.iloc[rows.ravel()]).reshape(len(series), length, -1)

        past, future = (covariates(fitted.encoders_[kind]) for kind in ("past", "future"))
        firsts = frame.iloc[starts]
        return cls(
            *(values, past, future, fitted.encoders_["static"].transform(firsts)),
            levels,
            scales,
            panel.channels,
            {name: np.asarray(firsts[name]) for name in panel.source.ids},
            "ds" if panel.source.time is None else panel.source.time,
            None if panel.names is None else panel.names[series],
            panel.times(ends - 1),
            fitted.step_,
        )

    def state(self) -> dict[str, Any]:
        arrays = {name: value for name, value in vars(self).items() if name != "step"}
        names = None if self.names is None else np.asarray(self.names)
        return arrays | {"names": names, "last": times_as_state(self.last)}

    @classmethod
    def from_state(cls, state: dict[str, Any], step: Step) -> "Recent":
        names = None if state["names"] is None else pd.Index(state["names"])
        restored: dict[str, Any] = {"names": names, "last": times_from_state(state["last"])}
        return cls(**state | restored, step=step)

    def places_of(self, names: pd.Index | None) -> Rows:
        """Of other series among these, or -1."""
        if names is None or self.names is None:
            return np.full(1 if names is None else len(names), 0 if names is self.names else -1)
        return self.names.get_indexer(names)

    def examples(self, ahead: NDArray[np.float32], jointly: bool) -> ForecastExamples:
        """One for each series. `ahead` is the future covariates, [series, horizon, width]."""
        (count, length, _), horizon = self.values.shape, ahead.shape[1]
        spare = horizon if ahead.size else 0  # Only future covariates need rows past the origin.

        def rows(array: NDArray) -> NDArray:
            padded = np.pad(array, [(0, 0), (0, spare), (0, 0)]) if spare else array
            return padded.reshape(count * (length + spare), array.shape[2])

        future = np.concatenate([self.future, ahead], 1).reshape(
            count * (length + horizon), ahead.shape[2]
        )
        starts = np.arange(count) * (length + spare)
        history = History(
            rows(self.values),
            rows(self.past),
            future,
            self.static,
            starts,
            self.levels,
            self.scales,
        )
        origins = Positions(starts + length, starts + length + 1)
        return ForecastExamples(history, origins, starts + length + spare, length, horizon, jointly)

    def _times(self, steps: Rows, copies: int = 1) -> pd.Index:
        """Those `steps` after each series' last row, `copies` times over."""
        times = self.step.advance(self.last.repeat(len(steps)), np.tile(steps, len(self.last)))
        return (
            times[np.tile(np.arange(len(times)).reshape(-1, len(steps)), copies).ravel()]
            if copies > 1
            else times
        )

    def labels(self) -> pd.Index:
        """Of each series and channel."""
        if self.names is None:
            return pd.Index(self.channels, tupleize_cols=False)
        if len(self.channels) == 1:
            return self.names
        return pd.Index([f"{name}/{channel}" for name in self.names for channel in self.channels])

    def forecast_keys(self, horizon: int) -> dict[str, pd.Index]:
        times = self._times(np.arange(1, horizon + 1), len(self.channels))
        return {"unique_id": self.labels().repeat(horizon), "ds": times}

    def future_keys(self, horizon: int) -> pd.DataFrame:
        ids = {name: values.repeat(horizon) for name, values in self.ids.items()}
        return pd.DataFrame(ids | {self.time: self._times(np.arange(1, horizon + 1))})

    def observed(self, most: int) -> pd.DataFrame:
        """`unique_id, ds, y` for at least the first `most` series and channels."""
        length, labels = self.values.shape[1], self.labels()[: most * len(self.channels)]
        last, steps = self.last[:most].repeat(len(self.channels)), np.arange(1 - length, 1)
        times = self.step.advance(last.repeat(length), np.tile(steps, len(last)))
        values = self.values[:most].transpose(0, 2, 1).ravel()
        return pd.DataFrame({"unique_id": labels.repeat(length), "ds": times, "y": values})

    def ahead(self, future: Any, encoder: Encoder, horizon: int) -> NDArray[np.float32]:
        """The future covariates from a user's table, [series, horizon, width]."""
        if not encoder.columns:
            if future is not None:
                raise ValueError("future is given, but the forecaster has no future_covariates")
            return np.empty((len(self.values), horizon, 0), np.float32)
        wanted = self.future_keys(horizon)
        keys, given = list(wanted.columns), pd.DataFrame() if future is None else as_frame(future)
        given = (
            given.reset_index(names=[self.time])
            if self.time not in given and given.index.dtype.kind == "M"
            else given
        )
        if absent := [name for name in (*encoder.columns, *keys) if name not in given]:
            raise ValueError(f"future lacks {listed(absent)}; fill in future_frame() and pass it")
        if self.last.dtype.kind == "M":
            given = (
                given.assign(**{str(self.time): pd.to_datetime(given[self.time])})
                if given[self.time].dtype.kind == "O"
                else given
            )
        if given.duplicated(keys).any():
            raise ValueError(
                f"future has several rows for {listed(given[given.duplicated(keys)].iloc[0][keys])}"
            )
        rows = wanted.merge(given[[*keys, *encoder.columns]], "left", keys)
        for name in encoder.columns:
            if (empty := rows[name].isna()).any():
                raise ValueError(f"future has no {name!r} for {listed(wanted[empty].iloc[0])}")
        return encoder.transform(rows).reshape(len(self.values), horizon, -1)
