"""Prediction on the newest window of a series that arrives a step at a time."""

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tsfast.data.calendar import clock_times
from tsfast.data.encoding import encode
from tsfast.data.samples import LARGEST
from tsfast.runtime.inputs import as_numbers, check_names

if TYPE_CHECKING:
    from tsfast.runtime.predictor import Predictor


class Stream:
    """Belongs to one series, and to one thread at a time. A refused step leaves it as it was."""

    def __init__(self, model: "Predictor", series: Hashable) -> None:
        self._model = model
        self._options = {} if model.series is None else {"series": [series]}
        self._values = np.empty((0, model.channels))
        self._times = np.empty(0, "M8[s]")
        self._covariates: dict[Hashable, NDArray] = {}

    def update(
        self, observation: Any, time: Any = None, covariates: Mapping[Hashable, Any] | None = None
    ) -> Any:
        """The prediction after this step, or None until there is a whole window.

        `observation` has a value for each channel. A future covariate has one for this step and
        for each step of the horizon, and the other covariates have one.
        """
        model = self._model
        row = as_numbers(observation, "observation")
        if row.ndim > 1 or row.size != model.channels:
            raise ValueError(
                f"observation must have shape [{model.channels}], not {list(row.shape)}"
            )
        if any(abs(value) > LARGEST for value in row.ravel().tolist()):
            raise ValueError(f"observation is {row}; use NaN for a missing value")
        model.check_values(row.ravel())
        values, times = self._appended(self._values, row.reshape(1, -1)), self._times
        options: dict[str, Any] = dict(self._options)
        if model.uses_times:
            if time is None or np.ndim(time):
                raise ValueError("the model reads the calendar, so each step needs one time")
            times = self._appended(times, clock_times(time).reshape(1))
            options["times"] = times[None]
        kept: dict[Hashable, NDArray] = {}
        if covariates or model.covariates:
            kept, options["covariates"] = self._with_covariates(covariates or {})
        result = None
        if len(values) == model.length:
            result = model.newest(model.predict(values[None], **options)[0])
        self._values, self._times, self._covariates = values, times, kept
        return result

    def _appended(self, window: NDArray, step: NDArray) -> NDArray:
        return np.concatenate([window, step])[-self._model.length :]

    def _with_covariates(
        self, given: Mapping[Hashable, Any]
    ) -> tuple[dict[Hashable, NDArray], dict[Hashable, NDArray]]:
        """Their windows, and what `predict` takes."""
        check_names(given, self._model.covariates)
        kept, arguments = {}, {}
        for name, (kind, rule) in self._model.covariates.items():
            steps = np.array(given[name], object if "categories" in rule else None, ndmin=1)
            count = 1 + (vars(self._model)["horizon"] if kind == "future" else 0)
            if steps.shape != (count,):
                raise ValueError(f"covariate {name!r} needs {count} values, not {given[name]!r}")
            encode(name, rule, steps)  # A bad value must not enter the window.
            kept[name] = self._appended(self._covariates.get(name, steps[:0]), steps[:1])
            arguments[name] = steps if kind == "static" else np.append(kept[name], steps[1:])[None]
        return kept, arguments
