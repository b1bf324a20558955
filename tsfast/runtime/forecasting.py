"""A saved Forecaster."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsfast import native
from tsfast.data.encoding import KINDS, encode
from tsfast.data.gaps import interpolated
from tsfast.data.intervals import Calibration, checked_levels, volatility
from tsfast.data.samples import LARGEST
from tsfast.data.statistics import LEAST_SHARE, window_statistics
from tsfast.runtime.inputs import check_magnitude, check_names
from tsfast.runtime.networks import Network
from tsfast.runtime.predictor import Predictor

Covariates = Mapping[Hashable, Any] | None


class AnyForecaster(Predictor):
    def __init__(self, fitted: dict[str, Any], network: Network, threads: int) -> None:
        super().__init__(fitted, network, threads)
        self._set_window("forecast", self.length, len(fitted["channels_"]))
        self.horizon: int = fitted["model_args_"]["pred_len"]
        self.season: int = fitted["season_length_"]
        self.jointly = bool(fitted["jointly_"])
        self.covariates = {
            name: (kind, rule) for kind in KINDS for name, rule in fitted["encoders"][kind].items()
        }

    def example(self, count: int) -> dict[str, Any]:
        covariates = {
            name: np.zeros(self.covariate_shape(kind, count))
            for name, (kind, _) in self.covariates.items()
        }
        return super().example(count) | {"covariates": covariates}

    def covariate_shape(self, kind: str, count: int) -> tuple[int, ...]:
        steps = self.length + self.horizon * (kind == "future")
        return (count,) if kind == "static" else (count, steps)

    def _encoded(self, given: Mapping[Hashable, Any], count: int) -> dict[str, NDArray]:
        check_names(given, self.covariates)
        parts: dict[str, list[NDArray]] = {}
        for name, (kind, rule) in self.covariates.items():
            values, shape = np.asarray(given[name]), self.covariate_shape(kind, count)
            if values.shape != shape:
                raise ValueError(
                    f"{kind} covariate {name!r} must have shape {list(shape)}, "
                    f"not {list(values.shape)}"
                )
            encoded = encode(name, rule, values)
            if kind == "future" and np.isnan(encoded[:, self.length :]).any():
                raise ValueError(f"future covariate {name!r} has a gap in the horizon")
            encoded = np.nan_to_num(encoded) if kind == "static" else interpolated(encoded, 0)
            parts.setdefault(kind, []).append(encoded)
        copies = 1 if self.jointly else self.channels
        return {kind: np.concatenate(each, -1).repeat(copies, 0) for kind, each in parts.items()}


class Forecaster(AnyForecaster):
    """Each window gets what the estimator's `predict` gives for it as the history."""

    def __init__(self, fitted: dict[str, Any], network: Network, threads: int) -> None:
        super().__init__(fitted, network, threads)
        self._calibration = Calibration(**fitted["calibration"])
        if self._calibration.half_widths(80).shape != (self.horizon, 1):
            raise ValueError("its intervals do not match its horizon")
        self.trained_scales: NDArray[np.float64] | None = None
        """[series, channel]: those in which future and static covariates' effects were learnt."""
        if fitted["encoders"]["future"] or fitted["encoders"]["static"]:
            self.trained_scales, names = fitted["recent"]["scales"], fitted["recent"]["names"]
            self.series = None if names is None else names.tolist()
            if np.shape(self.trained_scales) != (len(self.series or [None]), self.channels):
                raise ValueError("its scales do not match its series")
        # Exports are checked against this class, with or without the extension.
        self._has_kernel = self.trained_scales is None and bool(native.instruction_sets())

    def predict(
        self, x: Any, times: Any = None, *, covariates: Covariates = None, series: Any = None
    ) -> NDArray[np.float64]:
        """[batch, horizon, channels]. NaN in `x` is a gap, and `times` are not needed.

        `covariates` has an array for each by name: [batch, length] if past, [batch, length +
        horizon] if future, and [batch] if static. `series` names the series of each window.
        """
        return self._forecast(self._windows(x), covariates, series)[0]

    def interval(
        self, x: Any, level: float, *, covariates: Covariates = None, series: Any = None
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The bounds that should hold `level` percent of the outcomes."""
        x, (level,) = self._windows(x), checked_levels(float(level))
        points, scales = self._forecast(x, covariates, series)
        spread = volatility(interpolated(x, 0), scales, self.season)
        width = spread * self._calibration.half_widths(level)
        return points - width, points + width

    def _forecast(
        self, x: NDArray[np.float64], covariates: Covariates, series: Any
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        count, _, channels = x.shape
        z, centres, scales = self._centred(x, series)
        inputs = {"x": z}
        if covariates or self.covariates:
            inputs |= self._encoded(covariates or {}, count)
        y = self._run(inputs)
        if not self.jointly:
            y = y.reshape(count, channels, self.horizon).transpose(0, 2, 1)
        points = np.multiply(y, scales, order="C")
        points += centres
        return points, scales

    def _centred(self, x: NDArray[np.float64], series: Any) -> tuple[NDArray, NDArray, NDArray]:
        """The model's input, and the centres and scales that undo it."""
        count, length, channels = x.shape
        z = np.empty(x.shape if self.jointly else (count * channels, length, 1), np.float32)
        centres, scales = np.empty((count, 1, channels)), np.empty((count, 1, channels))
        if self._has_kernel and native.kernels().centre_contexts(
            x, self.season, LEAST_SHARE, LARGEST, z, centres, scales
        ):
            return z, centres, scales
        check_magnitude(x)
        levels, scales[:, 0] = window_statistics(x, self.season)
        if self.trained_scales is not None:
            places = self._places(series, count)
            scales[places >= 0, 0] = self.trained_scales[places[places >= 0]]
        context = interpolated(x, 0)
        centres = context.mean(1, keepdims=True)
        scaled = (context - centres) / scales
        z[:] = scaled if self.jointly else scaled.transpose(0, 2, 1).reshape(z.shape)
        return z, centres + 0 * levels[:, None], scales  # NaN for a channel that has no value.
