"""What all predictors share."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsfast.data.encoding import Rule, places_of
from tsfast.data.limits import check_memory
from tsfast.data.windows import Rows, windows_at_once
from tsfast.runtime.inputs import as_numbers
from tsfast.runtime.networks import Network
from tsfast.runtime.stream import Stream

_BYTES_PER_CELL = 400


class Predictor:
    """Takes windows [batch, length, channels]. Many threads may call one at the same time."""

    task: str
    length: int
    channels: int
    columns: list[Hashable] | None = None
    """The channels' names, in order, where the model was fitted on a table."""
    covariates: dict[Hashable, tuple[str, Rule]]
    """Each one's kind, "past", "future" or "static", and how it is encoded."""
    series: list[Hashable] | None = None
    """The names of the fitted series, where a prediction depends on which one it is for."""
    uses_times = False

    def __init__(self, fitted: dict[str, Any], network: Network, threads: int) -> None:
        arguments = fitted["model_args_"]
        self._set_window(arguments["task"], arguments["seq_len"], arguments["enc_in"])
        self._network, self._at_once = network, windows_at_once(self.length, self.channels)
        self.columns = fitted.get("channels_")

    def predict(self, x: Any, times: Any = None) -> NDArray:
        raise NotImplementedError

    def stream(self, series: Hashable = None) -> Stream:
        """For one series, whose observations arrive one at a time."""
        return Stream(self, series)

    def example(self, count: int) -> dict[str, Any]:
        """Arguments that `predict` accepts."""
        steps = np.arange(count * self.length * self.channels)
        return {"x": np.sin(steps).reshape(count, self.length, self.channels)}

    def check_values(self, x: NDArray) -> None:
        """Beyond their being finite or NaN."""

    def newest(self, prediction: NDArray) -> Any:
        """What a stream reports of one window's prediction."""
        return prediction[-1] if self.task in ("impute", "detect") else prediction

    def _set_window(self, task: str, length: int, channels: int) -> None:
        if not all(type(size) is int and size > 0 for size in (length, channels)):
            raise ValueError(f"its window is {length!r} steps of {channels!r} channels")
        check_memory(_BYTES_PER_CELL * length * channels, "one window", "the file may be damaged")
        self.task, self.length, self.channels, self.covariates = task, length, channels, {}

    def _windows(self, x: Any, dtype: type = np.float64, any_length: bool = False) -> NDArray:
        x = as_numbers(x, "x")
        fits = x.ndim == 3 and (x.shape[1] > 0 if any_length else x.shape[1] == self.length)
        if not fits or x.shape[2] != self.channels:
            raise ValueError(
                f"x must have shape [batch, {'time' if any_length else self.length}, "
                f"{self.channels}], not {list(x.shape)}"
                + "; for one window, pass x[None]"
                * (x.ndim == 2)
            )
        return np.array(x, dtype, order="C") if x.dtype != dtype or not x.flags.carray else x

    def _places(self, series: Any, count: int) -> Rows:
        """Of each window's series among the fitted ones, or -1."""
        if self.series is None or series is None:
            return np.full(count, 0 if self.series is None else -1)
        if np.shape(series) != (count,):
            raise ValueError(f"series must name each of the {count} windows, not be {series!r}")
        return places_of(series, self.series)

    def _run(self, inputs: dict[str, NDArray]) -> NDArray:
        count, size = len(inputs["x"]), self._at_once
        if count <= size:
            return self._network(**inputs)
        parts = (
            {name: array[at : at + size] for name, array in inputs.items()}
            for at in range(0, count, size)
        )
        return np.concatenate([self._network(**part) for part in parts])
