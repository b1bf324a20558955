"""Fitting a model that gives one value for each step, and forecasting with conformal intervals."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from tsfast.data.intervals import Calibration, volatility
from tsfast.data.panel import Panel
from tsfast.data.windows import Positions, Rows, Subset, spread_evenly
from tsfast.estimators.forecasting.examples import ForecastExamples
from tsfast.estimators.forecasting.recent import Recent
from tsfast.nn.losses import absolute_error
from tsfast.training import Runner

if TYPE_CHECKING:
    from tsfast.estimators.forecasting.forecaster import Forecaster

SHORTEST_CONTEXT = 4

_POINTS_PER_STEP = 100
_MOST_VALIDATED, _MOST_CALIBRATED = 1000, 4000


def fit(own: "Forecaster", panel: Panel, splits: Rows) -> NDArray[np.float64]:
    """Gives the series' scales."""
    length = own.input_size_ = own.input_size or _default_context(own, splits - panel.starts)
    history = own._history(panel, splits)
    # A series too short for a whole context starts with a padded one.
    first = panel.starts + np.clip((splits - panel.starts) // 2, 1, length)
    last = np.maximum(splits - own.horizon // 2, np.minimum(first + 1, splits))
    sizes = length, own.horizon, own.jointly_
    training = ForecastExamples(history, Positions(first, last), splits, *sizes)
    held = ForecastExamples(history, Positions(splits, panel.ends), panel.ends, *sizes)
    about = f"{history.scales.size:,} series: {length} steps in, {own.horizon} out"
    channels = own._targets() + history.past.shape[1]
    arguments = {"seq_len": length, "pred_len": own.horizon, "enc_in": channels} | own._arguments()
    validation = Subset(held, spread_evenly(len(held), int(_MOST_VALIDATED * own._entry().effort)))
    own._train(arguments, training, validation, absolute_error, about)
    _calibrate(own, held)
    return history.scales


def columns(
    own: "Forecaster", recent: Recent, ahead: NDArray[np.float32], levels: list[float]
) -> list[NDArray[np.float64]]:
    """[example, channel, horizon]: the forecast, the lower bounds and the upper ones, ascending."""
    examples, runner = recent.examples(ahead, own.jointly_), Runner(own.model_)
    points = np.empty((len(examples), own.horizon_, own._targets()))
    spread = np.empty((len(examples), 1, own._targets()))
    for batch in own._in_batches(len(examples), "forecasting"):
        at = examples.locate(batch)
        points[batch] = at.centres + at.scales * runner.predict(examples.inputs(at))
        spread[batch] = volatility(at.context, at.scales, own.season_length_) if levels else 0
    points += 0 * recent.levels.reshape(spread.shape)  # NaN for a series that has no value.
    widths = [spread * own.calibration_.half_widths(level) for level in levels]
    bounds = [points - width for width in widths[::-1]] + [points + width for width in widths]
    return [values.mT for values in (points, *bounds)]


def _default_context(own: "Forecaster", lengths: Rows) -> int:
    entry, season, horizon = own._entry(), own.season_length_, own.horizon
    wanted = min(max(4 * horizon, 4 * season, 48), max(entry.context, horizon))
    # A long context on little data is learnt by heart.
    affordable = int(lengths.sum()) * len(own.channels_) // _POINTS_PER_STEP
    wanted = min(wanted, max(affordable, season, 2 * horizon, 16))
    most = max(SHORTEST_CONTEXT, min(wanted, int(np.percentile(lengths, 75)) // 2))
    return entry.usable_context(most, own._arguments())


def _calibrate(own: "Forecaster", held: ForecastExamples) -> None:
    most = int(_MOST_CALIBRATED * own._entry().effort)
    numbers = spread_evenly(len(held), max(100, most // own._targets()))
    runner, season = Runner(own.model_), own.season_length_
    errors, ours, naive = [], [], []
    for batch in own._in_batches(len(numbers), "calibrating"):
        at = held.locate(numbers[batch])
        truth = held.truth(at)
        error = abs(at.centres + at.scales * runner.predict(held.inputs(at)) - truth)
        errors.append((error / volatility(at.context, at.scales, season)).mT)
        ours.append(error / at.scales)
        naive.append(abs(held.seasonal_naive(numbers[batch], season) - truth) / at.scales)
    own._report(np.concatenate(ours), np.concatenate(naive))
    own.calibration_ = Calibration.fit(np.concatenate(errors).reshape(-1, own.horizon_))
