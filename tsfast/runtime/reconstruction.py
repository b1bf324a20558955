"""A saved Imputer or AnomalyDetector. Both take series of any length."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsfast.data.sweeps import Stretches, Sweep, anomaly_scores, filled, squared_errors
from tsfast.data.windows import in_batches
from tsfast.runtime.inputs import check_magnitude
from tsfast.runtime.networks import Network
from tsfast.runtime.predictor import Predictor


class _Reconstructor(Predictor):
    def __init__(self, fitted: dict[str, Any], network: Network, threads: int) -> None:
        super().__init__(fitted, network, threads)
        self._sweep = Sweep(self.length, self._run, lambda count: in_batches(count, self._at_once))

    def _series(self, x: Any) -> tuple[Stretches, tuple[int, ...]]:
        x = self._windows(x, any_length=True)
        check_magnitude(x)
        starts = np.arange(len(x)) * x.shape[1]
        return Stretches(x.reshape(-1, self.channels), starts, starts + x.shape[1]), x.shape


class Imputer(_Reconstructor):
    def __init__(self, fitted: dict[str, Any], network: Network, threads: int) -> None:
        super().__init__(fitted, network, threads)
        self.model: str = fitted["model_name_"]
        self.levels: NDArray[np.float64] = fitted["levels_"].reshape(self.channels)

    def predict(self, x: Any, times: Any = None) -> NDArray[np.float64]:
        """`x` with its NaN filled, and its other cells bit for bit."""
        series, shape = self._series(x)
        return filled(series, self.model, self._sweep, self.levels).reshape(shape)

    def example(self, count: int) -> dict[str, Any]:
        example = super().example(count)
        example["x"][:, -1] = np.nan
        return example


class AnomalyDetector(_Reconstructor):
    def __init__(self, fitted: dict[str, Any], network: Network, threads: int) -> None:
        super().__init__(fitted, network, threads)
        self.threshold = float(fitted["threshold_"])
        self.usual_errors: NDArray[np.float64] = fitted["usual_errors_"].reshape(self.channels)
        self.fitted_series: dict[str, Any] = fitted["series_"]
        names, scales, limits = (self.fitted_series[key] for key in ("names", "scales", "limits"))
        if (scales.shape, limits.shape) != (
            (len(names), self.channels),
            (len(names), 2, self.channels),
        ):
            raise ValueError("its scales do not match its series")
        self.series = names if len(names) > 1 else None

    def predict(self, x: Any, times: Any = None, *, series: Any = None) -> NDArray[np.float64]:
        """[batch, time]: scores, of which those over `threshold` are anomalies.

        `series` names the series of each window, where the detector was fitted on several.
        """
        data, shape = self._series(x)
        errors = squared_errors(
            data, self._sweep, self.fitted_series, self._places(series, shape[0])
        )
        return anomaly_scores(errors, self.usual_errors).reshape(shape[:2])
