"""Forecasting irregular series at any times."""

import math
from collections.abc import Hashable, Mapping
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import nn

from tsfast.data.event_windows import padded_rows
from tsfast.data.events import Events, as_number
from tsfast.data.frames import in_library, library_of
from tsfast.data.limits import check_memory
from tsfast.data.log import logger
from tsfast.data.model_file import FilePath
from tsfast.data.windows import Subset, spread_evenly
from tsfast.estimators.irregular.base import IrregularEstimator
from tsfast.nn.events import OnEvents, error_by_variable, last_observed
from tsfast.ops.checks import check_positive
from tsfast.training import Runner, Settings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_HELD_OUT_SHARE, _FEWEST_SERIES, _MOST_VALIDATED = 0.15, 20, 512


class IrregularForecaster(IrregularEstimator):
    """Forecasts each variable of each series up to `horizon` ahead, from its last `history_size`.

    Both are durations such as "24h", or numbers where the times are; the latter defaults to the
    former. The data has a row for each observation; see `tsfast.read_events`.
    """

    _task = "forecast"
    _settings = Settings(steps_per_epoch=100, decay=0.7, full_rate_epochs=3, most_gradient_norm=4.0)

    def __init__(
        self,
        model: str = "hi_patch",
        horizon: Any = None,
        *,
        history_size: Any = None,
        from_last_value: bool = True,
        id_column: Hashable | None = None,
        time_column: Hashable | None = None,
        variable_column: Hashable | None = None,
        value_column: Hashable | None = None,
        max_epochs: int = 10,
        learning_rate: float = 1e-3,
        batch_size: int = 32,
        patience: int = 3,
        model_args: Mapping[str, Any] | None = None,
        device: str = "cpu",
        mixed_precision: bool = False,
        checkpoint: FilePath | None = None,
        random_state: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self._store(locals())

    def fit(self, data: Any, y: None = None) -> Self:
        self._entry()
        with self._refitting():
            events = self._first_events(self._frame(data))
            self.horizon_ = self._span(self.horizon, "horizon")
            history = self.horizon if self.history_size is None else self.history_size
            self.history_size_ = self._span(history, "history_size")
            self.from_last_value_, held = bool(self.from_last_value), self._held_out(events)
            self._prepare(events, ~held)
            # A cutoff is the time of an observation with another within the horizon.
            waits = np.diff(events.times)
            usable = (np.diff(events.series) == 0) & (waits > 0) & (waits <= self.horizon_)
            rows = [np.flatnonzero(usable & (held[1:] == own)) for own in (False, True)]
            if not all(map(len, rows)):
                raise ValueError(
                    f"too few observations follow one another within a horizon of {self.horizon}, "
                    "for both training and validation"
                )
            cuts = [(events.series[own], events.times[own]) for own in rows]
            levels = self._levels(events, *cuts[0])
            ends = events.ends - np.add.reduceat(held, events.starts, dtype=np.int64)
            training = self._windows(events, *cuts[0], levels, ends=ends)
            validation = Subset(
                self._windows(events, *cuts[1], levels),
                spread_evenly(len(rows[1]), _MOST_VALIDATED),
            )
            loss = partial(error_by_variable, count=len(self.variables_))
            sizes = {"pred_len": 1, "patch_layer": levels}
            self._fit_model((training, validation), loss, len(events.names), **sizes)
            self._report(validation)
        return self

    def predict(self, history: Any, at: Any = None, steps: int = 12, cutoff: Any = None) -> Any:
        """`unique_id, ds, variable, <model>`: each variable at `steps` times over the horizon,
        or else the rows of `at`, a table like `history` that needs no values.

        The horizon starts at each series' last observation, or for all at `cutoff`.
        """
        frame = self._frame(history)
        return in_library(self._forecast(frame, at, steps, cutoff), library_of(history))

    def plot(self, history: Any, at: Any = None, steps: int = 12, cutoff: Any = None) -> "Figure":
        """The first series' commonest variables, and their forecasts. Needs matplotlib."""
        from tsfast.estimators.plots import plot_events

        frame = self._frame(history)
        return plot_events(frame, self._forecast(frame, at, steps, cutoff), self.model_name_)

    def _forecast(self, frame: pd.DataFrame, at: Any, steps: int, cutoff: Any) -> pd.DataFrame:
        events = self._later_events(frame)
        lasts = (
            frame[frame["y"].notna()].groupby("unique_id", sort=False, observed=True)["ds"].max()
        )
        lasts = pd.Index(lasts[events.names])
        if cutoff is not None:
            lasts = self._cutoff(cutoff, lasts).repeat(len(lasts))
        queries = self._even_queries(events, lasts, steps) if at is None else self._queries(at)
        series = events.names.get_indexer(queries["unique_id"])
        variables = pd.Index(self.variables_).get_indexer(queries["variable"])
        windows = self._windows(events, np.arange(len(lasts)), as_number(lasts))
        times = as_number(queries["ds"])
        ahead = (times - windows.cutoffs[series]) / self.horizon_
        faults = {
            "has no history": series < 0,
            "was not seen in fitting": variables < 0,
            f"is not within {self.horizon} after its series' cutoff": ~(
                abs(ahead - 0.5) < 0.5 + 1e-6
            ),
        }
        for fault, wrong in faults.items():
            if wrong.any():
                row = queries.iloc[wrong.argmax()]
                raise ValueError(
                    f"{row['variable']!r} of series {row['unique_id']} at {row['ds']} {fault}"
                )
        order, scaled = series.argsort(kind="stable"), np.empty(len(queries))
        edges, runner = series[order].searchsorted(np.arange(len(lasts) + 1)), Runner(self.model_)
        for batch in self._batches(windows, "forecasting"):
            slots, asked = padded_rows(edges[batch], edges[batch + 1])
            rows = order[slots]
            clock = (windows.on_clock(times[rows], batch) * asked).astype(np.float32)
            inputs = windows.inputs(batch) | {
                "query_times": clock,
                "query_variables": variables[rows],
            }
            scaled[rows[asked]] = runner.predict(inputs)[asked]
        values = scaled * self.scaler_.scale[variables] + self.scaler_.mean[variables]
        return queries.assign(**{self.model_name_: values})

    def _cutoff(self, cutoff: Any, like: pd.Index) -> pd.Index:
        times = pd.Index([cutoff])
        if isinstance(cutoff, str):
            times = times.astype(like.dtype if like.dtype.kind in "mM" else float)
        self._check_times(times)
        return times

    def _even_queries(self, events: Events, cutoffs: pd.Index, steps: int) -> pd.DataFrame:
        check_positive(steps=steps)
        each = len(self.variables_) * steps
        check_memory(200 * each * len(cutoffs), "the forecast", "ask for fewer steps or series")
        ahead: Any = np.tile(
            np.arange(1, steps + 1) * self.horizon_ / steps, len(cutoffs) * each // steps
        )
        if self.time_kind_ != "numbers":
            ahead = pd.to_timedelta((1e6 * ahead).astype(np.int64), "us")
        variables = np.tile(np.repeat(self.variables_, steps), len(cutoffs))
        return pd.DataFrame(
            {
                "unique_id": events.names.repeat(each),
                "ds": cutoffs.repeat(each) + ahead,
                "variable": variables,
            }
        )

    def _queries(self, at: Any) -> pd.DataFrame:
        queries = self._frame(at, values=False)
        self._check_times(queries["ds"])
        return queries

    def _span(self, span: Any, name: str) -> float:
        """In the units of `Events.times`."""
        numbered, size = self.time_kind_ == "numbers", math.nan
        if isinstance(span, Real) and not isinstance(span, np.timedelta64):
            size = float(span) if numbered else size
        elif not numbered:
            size = pd.to_timedelta(span, errors="coerce") / pd.Timedelta(1, "s") if span else size
        if not 0 < size < math.inf:
            kind = "number" if numbered else "duration such as '24h'"
            raise ValueError(
                f"with {self.time_kind_} as times, {name} must be a positive {kind}, not {span!r}"
            )
        return size

    def _held_out(self, events: Events) -> NDArray[np.bool_]:
        """Of the rows: whole series where there are many, and otherwise the end of each."""
        count = len(events.names)
        if count >= _FEWEST_SERIES:
            chosen = np.random.default_rng(self.random_state or 0).permutation(count)
            return (chosen < _HELD_OUT_SHARE * count)[events.series]
        splits = events.ends - 1 - (_HELD_OUT_SHARE * (events.ends - events.starts)).astype(int)
        return events.times >= events.times[splits][events.series]

    def _wrap(self, backbone: nn.Module) -> nn.Module:
        return OnEvents(backbone, len(self.variables_), self.from_last_value_)

    def _report(self, validation: Subset) -> None:
        runner, count, parts = Runner(self.model_), len(self.variables_), []
        for batch in self._in_batches(len(validation), "validating", self.batch_size):
            inputs, target = validation.batch(batch)
            last = last_observed({k: torch.from_numpy(v) for k, v in inputs.items()}, count)[0]
            parts.append(np.dstack([runner.predict(inputs), last.numpy(), target]).reshape(-1, 4))
        table = torch.from_numpy(np.concatenate(parts))
        ours, naive = (error_by_variable(table[:, i], table[:, 2:], count).item() for i in (0, 1))
        self.validation_ = {"MSE": ours, "last value": naive}
        logger.info(
            f"validation MSE {ours:.3f} variances, against {naive:.3f} for the last value"
            + ": the model is not worth using" * (ours >= naive)
        )

    def _restore(self, state: dict[str, Any]) -> None:
        self.from_last_value_ = "memory" in state["weights"]
        super()._restore(state)
