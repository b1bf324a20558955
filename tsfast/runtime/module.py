"""A bare module that `tsfast.save` wrote."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsfast.data.calendar import TABLE_ROWS, calendar_features, calendar_rows, clock_times
from tsfast.data.scaling import Scaler
from tsfast.runtime.inputs import as_numbers
from tsfast.runtime.networks import Network
from tsfast.runtime.predictor import Predictor


class Module(Predictor):
    def __init__(self, fitted: dict[str, Any], network: Network, threads: int) -> None:
        super().__init__(fitted, network, threads)
        arguments, self.uses_times = fitted["model_args_"], bool(fitted["calendar"])
        self.scaler = None if fitted["scaler"] is None else Scaler(**fitted["scaler"])
        self._freq, self._tables = arguments.get("freq"), arguments.get("embed", "timeF") != "timeF"
        self._marks_width = self.marks(np.empty(0, "M8[s]")).shape[1] if self.uses_times else 0

    def predict(self, x: Any, times: Any = None, *, marks: Any = None, mask: Any = None) -> NDArray:
        """What the module's `forward` gives in eval mode, and in the data's units if it was saved
        with them. A module that reads the calendar needs `times` [batch, length], or its `marks`.
        """
        if self.scaler is None:
            inputs = {"x": self._windows(x, np.float32)}
        else:
            inputs = {"x": self.scaler.transform(self._windows(x))}
        shape = inputs["x"].shape
        if self.uses_times:
            inputs["marks"] = self._checked_marks(times, marks, shape[:2])
        if mask is not None:
            if self.task not in ("impute", "classify"):
                raise ValueError(f"task {self.task!r} takes no mask")
            inputs["mask"] = _shaped(mask, "mask", shape if self.task == "impute" else shape[:2])
        y = self._run(inputs)
        return y if self.scaler is None or self.task == "classify" else self.scaler.inverse(y)

    def marks(self, times: Any) -> NDArray[np.float32]:
        """The module's calendar input, on one more axis than `times`."""
        return (calendar_rows if self._tables else calendar_features)(
            clock_times(times), self._freq
        )

    def example(self, count: int) -> dict[str, Any]:
        hours = np.arange(count * self.length).reshape(count, self.length)
        return super().example(count) | {"times": hours.astype("M8[h]")}

    def _checked_marks(self, times: Any, marks: Any, shape: tuple[int, ...]) -> NDArray[np.float32]:
        if (times is None) == (marks is None):
            raise ValueError("the model reads the calendar: pass either times or marks")
        if marks is None:
            marks = self.marks(times)
            if marks.shape[:-1] != shape and (1, *marks.shape[:-1]) != shape:
                raise ValueError(
                    f"times must have shape {list(shape)}, not {list(marks.shape[:-1])}"
                )
            return marks.reshape(*shape, self._marks_width)
        marks = _shaped(marks, "marks", (*shape, self._marks_width))
        rows = list(TABLE_ROWS.values())[: self._marks_width]
        if self._tables and not ((marks >= 0) & (marks < rows)).all():
            raise ValueError(f"marks must be rows of tables of {rows} rows")
        return marks


def _shaped(values: Any, name: str, shape: tuple[int, ...]) -> NDArray[np.float32]:
    values = as_numbers(values, name)
    if values.shape != shape:
        raise ValueError(f"{name} must have shape {list(shape)}, not {list(values.shape)}")
    return np.ascontiguousarray(values, np.float32)
