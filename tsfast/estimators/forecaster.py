"""From a table of series to its dated future."""

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from tsfast import models
from tsfast.data.calendar import calendar_features, frequency_code
from tsfast.data.scaling import Scaler
from tsfast.data.table import Table, as_table
from tsfast.data.windows import ForecastWindows, origins_within
from tsfast.ops.checks import check_positive
from tsfast.training import Settings, seeded, train

if TYPE_CHECKING:
    from matplotlib.figure import Figure

logger = logging.getLogger("tsfast")

_SHORTEST_CONTEXT = 4
_VALIDATION_SHARE = 0.1
_MOST_VALIDATION_WINDOWS = 2000
_STEPS_PER_EPOCH = 200
_SET_FROM_DATA = {"task", "seq_len", "pred_len", "enc_in", "c_out", "freq", "embed"}


class Forecaster(BaseEstimator):
    """Forecasts every series of a table together, `horizon` steps ahead.

    `input_size` is how many past steps the model sees: by default the model's usual number or the
    horizon, whichever is more, and fewer on short data. `model_args` go to the model's constructor.
    An epoch is 200 batches; the last tenth of the rows decides when to stop. `progress` of None
    shows a bar on a terminal only.
    """

    def __init__(
        self,
        model: str = "timesnet",
        horizon: int = 24,
        *,
        input_size: int | None = None,
        max_epochs: int = 10,
        learning_rate: float = 1e-3,
        batch_size: int = 32,
        patience: int = 3,
        model_args: Mapping[str, Any] | None = None,
        random_state: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.model = model
        self.horizon = horizon
        self.input_size = input_size
        self.max_epochs = max_epochs
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.patience = patience
        self.model_args = model_args
        self.random_state = random_state
        self.progress = progress

    def fit(self, data: Any, y: None = None) -> Self:
        """`data` is a path, a wide or long pandas frame, or an array [time] or [time, series]."""
        check_positive(horizon=self.horizon)
        entry = models.get(self.model)
        if fixed := sorted(_SET_FROM_DATA.intersection(self.model_args or {})):
            raise ValueError(f"model_args must not set {', '.join(fixed)}: the data decides that")
        settings = Settings(
            self.learning_rate, self.batch_size, self.max_epochs, self.patience, _STEPS_PER_EPOCH
        )
        table = as_table(data)
        rows, series = table.values.shape
        context, split = self._context_and_split(rows, entry)
        scaler = Scaler.fit(table.values)
        values, marks = scaler.transform(table.values), _marks(table.times, _calendar(table))
        held_out = origins_within(split, rows, context, self.horizon)
        training, validation = (
            ForecastWindows(values, marks, context, self.horizon, origins)
            for origins in (
                origins_within(0, split, context, self.horizon),
                held_out[:: 1 + len(held_out) // _MOST_VALIDATION_WINDOWS],
            )
        )
        with seeded(self.random_state):
            network = entry.build(
                task="forecast",
                seq_len=context,
                pred_len=self.horizon,
                enc_in=series,
                freq=_calendar(table) or "h",
                **(self.model_args or {}),
            )
            size = sum(parameter.numel() for parameter in network.parameters())
            logger.info(
                f"{self.model} with {size:,} parameters on {series} series of {rows:,} rows: "
                f"{context} steps in, {self.horizon} out"
            )
            self.history_ = train(network, training, validation, settings, progress=self.progress)
        self.model_, self.scaler_, self.table_, self.input_size_ = network, scaler, table, context
        self.column_ = self.model
        return self

    def predict(self, history: Any = None) -> pd.DataFrame:
        """The steps after the training data, or after `history`, as `unique_id, ds, <model>`."""
        table = self._history(history)
        forecast = self._forecast(table)
        times = table.future(len(forecast))
        return pd.DataFrame(
            {
                "unique_id": pd.Index(table.names, tupleize_cols=False).repeat(len(times)),
                "ds": times[np.tile(np.arange(len(times)), len(table.names))],
                self.column_: forecast.T.ravel(),
            }
        )

    def plot(self, history: Any = None) -> "Figure":
        """The recent past and the forecast of each series. Needs matplotlib."""
        from tsfast.estimators.plots import plot_forecast

        table = self._history(history)
        return plot_forecast(table, self._forecast(table), self.column_, self.input_size_)

    def _context_and_split(self, rows: int, entry: models.Entry) -> tuple[int, int]:
        """The context's length, and the first row that is held out."""
        if self.input_size is not None:
            check_positive(input_size=self.input_size)
        least = self.input_size or _SHORTEST_CONTEXT
        if rows < least + 2 * self.horizon:
            raise ValueError(
                f"the data has {rows} rows, but a horizon of {self.horizon} needs at least "
                f"{least + 2 * self.horizon}: {least} of context, and one horizon each "
                "for training and validation"
            )
        split = max(rows - max(self.horizon, int(rows * _VALIDATION_SHARE)), least + self.horizon)
        usual = min(max(entry.context, self.horizon), (split - self.horizon) // 2)
        return self.input_size or entry.usable_context(
            max(least, usual), self.model_args or {}
        ), split

    def _history(self, history: Any) -> Table:
        check_is_fitted(self)
        fitted = self.table_
        if history is None:
            return fitted
        table = as_table(history)
        if set(table.names) != set(fitted.names):
            raise ValueError(f"the model was fitted on series {fitted.names}, not {table.names}")
        if len(table.values) < self.input_size_:
            raise ValueError(
                f"the model reads the last {self.input_size_} rows, "
                f"but the history has {len(table.values)}"
            )
        if table.step != fitted.step:
            found, expected = (t.step or "undated" for t in (table, fitted))
            raise ValueError(f"the history's frequency is {found}, but the model's is {expected}")
        order = pd.Index(table.names).get_indexer(pd.Index(fitted.names))
        return Table(table.values[:, order], fitted.names, table.times, table.step)

    def _forecast(self, table: Table) -> NDArray[np.float64]:
        recent = slice(-self.input_size_, None)
        x = self.scaler_.transform(table.values[recent])
        marks = _marks(table.times[recent], _calendar(self.table_))
        with torch.inference_mode():
            inputs = [torch.from_numpy(array)[None] for array in (x, marks) if array is not None]
            return self.scaler_.inverse(self.model_(*inputs)[0].numpy())


def _calendar(table: Table) -> str | None:
    return frequency_code(table.times[:3]) if isinstance(table.times, pd.DatetimeIndex) else None


def _marks(times: pd.Index, freq: str | None) -> NDArray[np.float32] | None:
    return None if freq is None else calendar_features(pd.DatetimeIndex(times), freq)
