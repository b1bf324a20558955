"""What a forecaster draws on, by Chen, Céspedes and Barnaghi (ICML 2025), and their test data."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_WINDOW = 24
_NOISE_SHARES = (1.0, 0.5, 0.1)


@dataclass(frozen=True, eq=False)
class Dependencies:
    """Sensitivities in the data's deviations. They show what a model uses, not what data holds."""

    matrix: pd.DataFrame
    """How far the forecast of each column moves when the input of each row is disturbed."""

    @property
    def intra(self) -> float:
        return float(np.diag(self.matrix).mean())

    @property
    def inter(self) -> float:
        """NaN for one channel, as is `max_inter`."""
        return float(self._others().mean())

    @property
    def max_inter(self) -> float:
        return float(self._others().max())

    def _others(self) -> pd.Series:
        return pd.Series(self.matrix.to_numpy()[~np.eye(len(self.matrix), dtype=bool)])

    def plot(self) -> "Figure":
        """Needs matplotlib."""
        from tsfast.data.heat_maps import plot_matrix

        axes = ("Disturbed", list(self.matrix.index)), ("Forecast", list(self.matrix.columns))
        return plot_matrix(
            self.matrix.to_numpy(), "What each forecast draws on", *axes, "Deviations moved"
        )


def dependency_scores(
    forecast: Callable[[NDArray], NDArray],
    x: NDArray,
    names: Sequence[Hashable] | None = None,
    random_state: Any = 0,
) -> Dependencies:
    """`forecast` maps standardised windows like `x` [window, time, channel] to their forecasts."""
    if x.ndim != 3 or 0 in x.shape:
        raise ValueError(f"x must have shape [window, time, channel], not {list(x.shape)}")
    random, undisturbed, rows = np.random.default_rng(random_state), forecast(x), []
    for channel in range(x.shape[2]):
        own, forecasts, changed = x[:, :, channel], [undisturbed], x.copy()
        noisy = [
            (1 - share) * own + share * random.standard_normal(own.shape) for share in _NOISE_SHARES
        ]
        for values in (0 * own, *noisy):
            changed[:, :, channel] = values
            forecasts.append(forecast(changed))
        # From the undisturbed one, so that equal forecasts give exactly zero.
        rows.append(np.std(np.array(forecasts) - undisturbed, 0, ddof=1).mean((0, 1)))
    index = pd.Index(range(x.shape[2]) if names is None else names, tupleize_cols=False)
    return Dependencies(pd.DataFrame(rows, index, index))


def synthetic_pair(
    gamma: float, alpha: float, steps: int = 8760, random_state: Any = 0
) -> pd.DataFrame:
    """Two hourly series. `gamma` weighs their own pasts, and `alpha` the first's in the second."""
    if not (0 <= gamma <= 1 and 0 <= alpha <= 1):
        raise ValueError(f"gamma and alpha must lie between 0 and 1, not {gamma} and {alpha}")
    random, ramp = np.random.default_rng(random_state), np.linspace(0, 1, _WINDOW)
    starts = np.where(random.random((2, 1)) < 0.5, ramp, ramp[::-1])
    starts += 0.1 * random.standard_normal(starts.shape)
    decay = np.exp(-np.arange(_WINDOW) / _WINDOW)
    lags = gamma * random.random((2, _WINDOW)) * decay / decay.sum()
    values = np.hstack([starts, (1 - gamma) * random.standard_normal((2, steps))])
    for t in range(steps):
        values[:, t + _WINDOW] += (lags * values[:, t : t + _WINDOW]).sum(1)
    angles = 2 * np.pi * np.arange(steps + _WINDOW) / np.array([[12], [8]])
    first, second = values + 0.1 * np.sin(angles) + 0.05 * np.sin(2 * angles)
    coupling = random.random(_WINDOW)
    borrowed = np.correlate(first[:-1], coupling / coupling.sum())
    columns = {"x1": first[_WINDOW:], "x2": (1 - alpha) * second[_WINDOW:] + alpha * borrowed}
    return pd.DataFrame(columns, pd.date_range("2023-01-01", periods=steps, freq="h", name="date"))
