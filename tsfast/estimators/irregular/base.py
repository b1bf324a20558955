"""What forecasting and classifying irregular series share."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from tsfast import models
from tsfast.data.event_windows import EventWindows, scaler_of
from tsfast.data.events import ROLES, Events, read_events
from tsfast.data.log import counted
from tsfast.data.scaling import Scaler
from tsfast.data.windows import Examples, Rows, spread_evenly
from tsfast.estimators.neural import NeuralEstimator

_EVENTS_PER_PATCH, _EVENTS_AT_ONCE = 64, 1 << 14


def _kind_of(times: pd.Series) -> str:
    zoned = " with a time zone" * isinstance(times.dtype, pd.DatetimeTZDtype)
    return {"M": f"dates{zoned}", "m": "durations"}.get(times.dtype.kind, "numbers")


class IrregularEstimator(NeuralEstimator):
    _plain_attributes: ClassVar[tuple[str, ...]] = (
        "variables_",
        "time_kind_",
        "history_size_",
        "horizon_",
    )
    history_size_: float
    horizon_: float

    def _entry(self) -> models.Entry:
        entry = super()._entry()
        if not entry.irregular:
            able = [name for name in models.names() if models.get(name).irregular]
            raise ValueError(f"{self.model} needs regular series; choose {', '.join(able)}")
        return entry

    def _frame(self, data: Any, values: bool = True) -> pd.DataFrame:
        """Columns that are named but absent are looked for by their usual names, once fitted."""
        roles: Any = {role: getattr(self, role, None) for role in ROLES}
        if hasattr(self, "model_") and hasattr(data, "columns"):
            roles = {role: name for role, name in roles.items() if name in list(data.columns)}
        return read_events(data, values, **roles)

    def _first_events(self, frame: pd.DataFrame) -> Events:
        self.variables_ = sorted(frame["variable"][frame["y"].notna()].unique())
        self.time_kind_ = _kind_of(frame["ds"])
        return Events.of(frame, self.variables_)

    def _later_events(self, frame: pd.DataFrame) -> Events:
        check_is_fitted(self)
        self._check_times(frame["ds"])
        return Events.of(frame, self.variables_)

    def _check_times(self, times: Any) -> None:
        if (kind := _kind_of(times)) != self.time_kind_:
            raise ValueError(f"the times are {kind}, but the model was fitted on {self.time_kind_}")

    def _prepare(self, events: Events, trained_on: NDArray[np.bool_]) -> None:
        self.scaler_ = scaler_of(events, trained_on, len(self.variables_))

    def _windows(
        self, events: Events, series: Rows, cutoffs: NDArray, levels: int = 0, **more: Any
    ) -> EventWindows:
        patches = 2 ** ((levels or self.model_args_["patch_layer"]) - 1)
        spans = self.history_size_, self.horizon_
        return EventWindows(events, self.scaler_, series, cutoffs, *spans, patches, **more)

    def _levels(self, events: Events, series: Rows, cutoffs: NDArray) -> int:
        """Enough for a usual patch to be small, since its cost is the square of its events."""
        some = spread_evenly(len(series), 1000)
        firsts, ends = self._windows(events, series, cutoffs, 1).rows(some)
        needed = int(np.quantile(ends - firsts, 0.75)) // _EVENTS_PER_PATCH
        return self._arguments().get("patch_layer", min(max(3, needed.bit_length() + 1), 16))

    def _fit_model(
        self, examples: tuple[Examples, Examples], loss: Any, series: int, **sizes: Any
    ) -> None:
        about = f"{series:,} series of {counted(len(self.variables_), 'variable')}"
        arguments = {"seq_len": 1, "enc_in": len(self.variables_)} | self._arguments() | sizes
        self._train(arguments, *examples, loss, about)

    def _batches(self, windows: EventWindows, what: str) -> Iterator[Rows]:
        firsts, ends = windows.rows(np.arange(len(windows)))
        size = max(1, _EVENTS_AT_ONCE // int((ends - firsts).max(initial=1)))
        return self._in_batches(len(windows), what, size)

    def _fitted_state(self) -> dict[str, Any]:
        return super()._fitted_state() | {"scaler": vars(self.scaler_)}

    def _restore(self, state: dict[str, Any]) -> None:
        self.scaler_ = Scaler(**state["scaler"])
        super()._restore(state)
