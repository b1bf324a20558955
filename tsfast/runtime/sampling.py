"""A saved Forecaster whose model draws paths. They are the estimator's own, on the same build."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tsfast.data.calendar import clock_times
from tsfast.data.framing import (
    Contexts,
    Framing,
    Reals,
    checked_shares,
    checked_span,
    not_counts,
    quantiles_of,
)
from tsfast.data.intervals import checked_levels
from tsfast.data.limits import check_memory
from tsfast.data.windows import in_batches
from tsfast.runtime.forecasting import AnyForecaster, Covariates
from tsfast.runtime.inputs import check_magnitude
from tsfast.runtime.networks import Network


class SamplingForecaster(AnyForecaster):
    """A short history has NaN before it. Of `times`, only each window's last is read."""

    def __init__(self, fitted: dict[str, Any], network: Network, threads: int) -> None:
        super().__init__(fitted, network, threads)
        self._framing = framing = Framing(**fitted["framing"])
        self.uses_times = framing.freq is not None
        arguments = fitted["model_args_"]
        expected = self.horizon, max(arguments["lags"]), [1 + n for n in arguments["cardinalities"]]
        if (
            framing.horizon,
            framing.reach,
            list(map(len, framing.by_category.values())),
        ) != expected:
            raise ValueError("its framing does not match its network")
        check_memory(
            32 * framing.paths * self.horizon, "one series' paths", "the file may be damaged"
        )

    def predict(self, x: Any, times: Any = None, *, covariates: Covariates = None) -> Reals:
        """[batch, horizon, channels]: the median."""
        return self.quantiles(x, [0.5], times, covariates=covariates)[0]

    def interval(
        self, x: Any, level: float, times: Any = None, *, covariates: Covariates = None
    ) -> tuple[Reals, Reals]:
        (level,) = checked_levels(float(level))
        low, high = self.quantiles(
            x, [0.5 - level / 200, 0.5 + level / 200], times, covariates=covariates
        )
        return low, high

    def quantiles(
        self,
        x: Any,
        quantiles: Any,
        times: Any = None,
        *,
        covariates: Covariates = None,
        span: tuple[int, int] | None = None,
    ) -> Reals:
        """[quantile, batch, horizon, channels], or with a horizon of 1 those of a span's total."""
        shares, steps = checked_shares(quantiles), span and checked_span(span, self.horizon)
        return self._drawn(
            x,
            times,
            covariates,
            len(shares),
            lambda paths: quantiles_of(paths, shares, steps or None),
        )

    def sample_paths(self, x: Any, times: Any = None, *, covariates: Covariates = None) -> Reals:
        """[path, batch, horizon, channels]"""
        return self._drawn(
            x, times, covariates, self._framing.paths, lambda paths: np.moveaxis(paths, 2, 0)
        )

    def example(self, count: int) -> dict[str, Any]:
        example = super().example(count)
        return example | {
            "x": np.rint(9 * abs(example["x"])),
            "times": np.zeros((count, self.length), "M8[D]"),
        }

    def check_values(self, x: NDArray) -> None:
        if self._framing.counts and (wrong := not_counts(x)).any():
            at = np.argwhere(wrong)[0].tolist()
            raise ValueError(f"the model is of counts, but x{at} is {x[tuple(at)]}")

    def _drawn(
        self,
        x: Any,
        times: Any,
        covariates: Covariates,
        count: int,
        summary: Callable[[Reals], Reals],
    ) -> Reals:
        x, channels = self._windows(x), self.channels
        check_magnitude(x)
        self.check_values(x)
        check_memory(
            16 * count * self.horizon * len(x) * channels, "the result", "pass fewer windows"
        )
        last = None
        if self.uses_times:
            if np.shape(times) != x.shape[:2] and (1, *np.shape(times)) != x.shape[:2]:
                raise ValueError(
                    f"the model reads the calendar, so it needs times of shape {list(x.shape[:2])}"
                )
            last = clock_times(times).reshape(x.shape[:2])[:, -1].repeat(channels)
        values, given = x.mT.reshape(-1, self.length), self._encoded(covariates or {}, len(x))
        future = given.get(
            "future", np.empty((len(values), self.length + self.horizon, 0), np.float32)
        )
        static = given.get("static", np.empty((len(values), 0), np.float32))
        parts = [summary(np.empty((0, self.horizon, self._framing.paths)))]
        for some in in_batches(len(values), self._framing.series_at_once(self.length)):
            contexts = Contexts(
                values[some], None if last is None else last[some], future[some], static[some]
            )
            parts.append(summary(self._framing.sample(contexts, self._network)))
        joined = np.concatenate(parts, 1)
        return joined.reshape(count, len(x), channels, joined.shape[2]).mT
