"""The dependency scores of a fitted Forecaster, on windows of a table."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from tsfast.data.gaps import interpolated
from tsfast.data.panel import Panel
from tsfast.data.windows import Positions, spread_evenly
from tsfast.evaluation.dependencies import Dependencies, dependency_scores

if TYPE_CHECKING:
    from tsfast.estimators.forecasting.forecaster import Forecaster


def measure(own: "Forecaster", panel: Panel, windows: int) -> Dependencies:
    """In deviations of each series and column. Future covariates keep their last values."""
    origins = Positions(np.minimum(panel.starts + own.input_size_, panel.ends), panel.ends + 1)
    series, ends = origins.find(spread_evenly(len(origins), windows))
    recent = own._recent_of(panel, series, ends)
    whole = {i: panel.values[panel.starts[i] : panel.ends[i]] for i in set(series)}
    if empty := [c for i in whole for c in np.flatnonzero(np.isnan(whole[i]).all(0))]:
        raise ValueError(f"column {panel.channels[empty[0]]!r} has no value in one of the series")
    moments = {i: (np.nanmean(values, 0), np.nanstd(values, 0)) for i, values in whole.items()}
    means, deviations = np.array([moments[i] for i in series]).transpose(1, 0, 2)[:, :, None]
    units, ahead = (
        np.where(deviations > 0, deviations, 1),
        recent.future[:, -1:].repeat(own.horizon_, 1),
    )

    def forecast(x: NDArray) -> NDArray:
        values = means + deviations * x
        if own.model_args_.get("likelihood") == "negative-binomial":
            values = values.round().clip(min=0)
        points = own._method().columns(own, replace(recent, values=values), ahead, [])[0]
        return points.reshape(len(x), -1, own.horizon_).mT / units

    x = (interpolated(recent.values, means) - means) / units
    return dependency_scores(forecast, x, panel.channels, own.random_state or 0)
