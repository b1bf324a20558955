"""Prediction intervals for any model, by conformal calibration on held-out errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import NDArray

Levels = float | Sequence[float] | None

_SHARES = np.linspace(0, 1, 1001)


def volatility(context: NDArray, scales: NDArray, season: int) -> NDArray[np.float64]:
    """[example, 1, channel]: how much each context moves, which sets the width of its intervals."""
    lag = season if 4 * season <= 3 * context.shape[1] else 1
    changes = abs(context[:, lag:] - context[:, :-lag])
    return changes.sum(1, keepdims=True) / max(changes.shape[1], 1) + scales / 4


@dataclass(frozen=True, eq=False)
class Calibration:
    growth: NDArray[np.float64]
    """The usual error at each step of the horizon, in units of volatility."""
    multiples: NDArray[np.float64]
    """Of that, for each coverage in `_SHARES`."""

    @classmethod
    def fit(cls, errors: NDArray[np.float64]) -> "Calibration":
        """From absolute errors [example, step], in units of volatility and NaN where unknown.

        The steps are pooled, since a short series has few errors at any one of them.
        """
        from scipy.optimize import isotonic_regression  # The runtime does without it.

        counts = np.count_nonzero(~np.isnan(errors), axis=0)
        steps = np.flatnonzero(counts)
        # Mean roots, which one wild series cannot sway as it would the mean.
        usual = np.square(np.nanmean(np.sqrt(errors[:, steps]), 0))
        usual = isotonic_regression(usual, weights=counts[steps]).x
        growth = np.interp(np.arange(errors.shape[1]), steps, np.maximum(usual, 1e-12))
        return cls(growth, conformal_multiples((errors / growth)[~np.isnan(errors)]))

    def half_widths(self, level: float) -> NDArray[np.float64]:
        """[step, 1], in units of volatility."""
        return self.growth[:, None] * multiple_for(level, self.multiples)


def conformal_multiples(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each coverage, the score that a new one stays under with that chance."""
    shares = np.minimum(_SHARES * (len(scores) + 1) / len(scores), 1)
    return np.quantile(scores, shares, method="higher")


def multiple_for(level: float, multiples: NDArray[np.float64]) -> float:
    return float(np.interp(level / 100, _SHARES, multiples))


def checked_levels(level: Levels) -> list[float]:
    levels = [] if level is None else list(np.ravel(level).tolist())
    if not all(isinstance(each, Real) and 1 <= float(each) < 100 for each in levels):
        raise ValueError(
            f"level must be percentages from 1 to under 100, such as [80, 95], not {level!r}"
        )
    return sorted(set(levels))
