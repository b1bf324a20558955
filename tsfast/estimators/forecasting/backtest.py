"""Forecasts of rows that are known, from the rows before them."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from sklearn.base import clone

from tsfast.data.gaps import interpolated
from tsfast.data.log import logger
from tsfast.data.panel import Panel
from tsfast.data.windows import Rows, cut, seasonal_naive

if TYPE_CHECKING:
    from tsfast.estimators.forecasting.forecaster import Forecaster


def backtest(
    template: "Forecaster",
    panel: Panel,
    cutoffs: list[Rows],
    refit: bool,
    levels: list[float],
    paths: bool,
) -> pd.DataFrame:
    """Each of `cutoffs` holds every series' first row to forecast. Logs the scores."""
    frames, fitted = [], None
    for ends in cutoffs:
        if fitted is None or refit:
            fitted = clone(template)
            fitted._fit(panel.until(ends))
        frames.append(_one_window(fitted, panel, ends, levels, paths))
    result, model = pd.concat(frames, ignore_index=True), template.model
    truth, naive = result["y"], result.pop("seasonal naive")
    ours, theirs = ((guess - truth).abs().mean() for guess in (result[model], naive))
    words = f"backtest MAE {ours:.4g}, against {theirs:.4g} for seasonal naive"
    for level in levels:
        inside = truth.between(*(result[f"{model}-{side}-{level:g}"] for side in ("lo", "hi")))
        words += f"; {inside[truth.notna()].mean():.1%} within the {level:g}% interval"
    logger.info(words)
    return result


def _one_window(
    fitted: "Forecaster", panel: Panel, ends: Rows, levels: list[float], paths: bool
) -> pd.DataFrame:
    """Of the series that have begun by then."""
    series, horizon, season = (
        np.flatnonzero(ends > panel.starts),
        fitted.horizon_,
        fitted.season_length_,
    )
    ends, starts = ends[series], panel.starts[series]
    rows, recent = ends[:, None] + np.arange(horizon), fitted._recent_of(panel, series, ends)
    known = fitted.encoders_["future"].transform(panel.source.frame.iloc[rows.ravel()])
    ahead = known.reshape(*rows.shape, known.shape[1])
    frame = fitted._forecast(recent, ahead, levels)
    frame["ds"] = panel.times(np.tile(rows, len(panel.channels)).ravel())
    frame.insert(2, "cutoff", recent.last.repeat(len(frame) // len(series)))
    last_season = interpolated(cut(panel.values, ends - season, season, starts, ends), np.nan)
    frame["y"] = panel.values[rows].mT.ravel()
    frame["seasonal naive"] = seasonal_naive(last_season, season, horizon).mT.ravel()
    return frame.join(fitted._paths(recent, ahead)) if paths else frame
