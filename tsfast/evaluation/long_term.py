"""Time-Series-Library's protocols on one long table, with every test window scored."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from tsfast.data.calendar import calendar_features, clock_times
from tsfast.data.gaps import interpolated
from tsfast.data.panel import Panel, as_panel
from tsfast.data.reading import read
from tsfast.data.scaling import Scaler
from tsfast.data.seasons import season_of
from tsfast.data.steps import Step, infer_step
from tsfast.data.windows import Batch, ForecastWindows, Rows, origins_within, seasonal_naive
from tsfast.evaluation.experiment import Experiment
from tsfast.nn.losses import squared_error
from tsfast.training import in_batches, predictions

# The rows at which training, validation and test end.
_SPLITS = {"etth": (8640, 11520, 14400), "ettm": (34560, 46080, 57600)}
_IMPUTED_STEPS, _MASKS_PER_WINDOW = 96, 1000


class Scores(NamedTuple):
    """Errors in standard deviations of the training rows."""

    mse: float
    mae: float
    windows: int


def as_published(data: Any, columns: list[Any] | None = None) -> Panel:
    """With repeated times, absent rows and -9999 left as they are."""
    panel = as_panel(read(data, freq=False, missing=[]), columns)
    if len(panel.starts) > 1:
        raise ValueError("this protocol needs a wide table, with one column for each series")
    if np.isnan(panel.values).any():
        gap = panel.describe(*np.argwhere(np.isnan(panel.values))[0])
        raise ValueError(f"this protocol allows no gaps, but {gap} is one")
    return panel


def split(panel: Panel, dataset: str, context: int, horizon: int) -> list[ForecastWindows]:
    """The training, validation and test windows."""
    rows = len(panel.values)
    ends = _SPLITS.get(dataset[:4].casefold(), (int(0.7 * rows), rows - int(0.2 * rows), rows))
    origins = [origins_within(*bounds, context, horizon) for bounds in pairwise((0, *ends))]
    if rows < ends[-1] or not all(origins):
        raise ValueError(
            f"{rows:,} rows are too few to split {dataset} into windows of {context} + {horizon}"
        )
    values, times = (
        Scaler.fit(panel.values[: ends[0]]).transform(panel.values),
        panel.times(np.arange(rows)),
    )
    # As published, every set gets the hourly features.
    marks = (
        calendar_features(clock_times(times), "h") if isinstance(times, pd.DatetimeIndex) else None
    )
    return [ForecastWindows(values, marks, context, horizon, own) for own in origins]


def score(batches: Iterable[tuple[Tensor, Tensor]]) -> Scores:
    """Over the cells whose target is not NaN."""
    squared = absolute = 0.0
    cells = windows = 0
    for prediction, target in batches:
        error = (prediction - target).double()[~target.isnan()]
        squared, absolute = (
            squared + error.square().sum().item(),
            absolute + error.abs().sum().item(),
        )
        cells, windows = cells + len(error), windows + len(target)
    return Scores(squared / cells, absolute / cells, windows)


def _scored(examples: Any, guess: Any) -> Scores:
    batches = map(examples.batch, in_batches(len(examples), 256))
    return score(
        (torch.from_numpy(guess(inputs["x"])), torch.from_numpy(y)) for inputs, y in batches
    )


def _figures(name: str, scores: Scores) -> dict[str, dict[str, float]]:
    return {name: {"MSE": scores.mse, "MAE": scores.mae, "windows": scores.windows}}


def long_term(experiment: Experiment, data: Any, horizon: int = 96) -> dict[str, dict[str, float]]:
    panel, context = as_published(data, experiment.columns), experiment.arguments.get("seq_len", 96)
    training, validation, test = split(panel, experiment.dataset, context, horizon)
    sizes = {
        "task": "forecast",
        "seq_len": context,
        "pred_len": horizon,
        "enc_in": len(panel.channels),
    }
    network = experiment.trained(training, validation, squared_error, **sizes)
    season = season_of(_with_step(panel))
    season = season if season <= context else 1
    return (
        _figures(
            experiment.model, score(predictions(network, test, experiment.settings.batch_size))
        )
        | _figures("last value", _scored(test, lambda x: x[:, -1:]))
        | _figures("seasonal naive", _scored(test, lambda x: seasonal_naive(x, season, horizon)))
    )


def _with_step(panel: Panel) -> Panel:
    """Which `as_published` does not look for."""
    times, rows = panel.times(np.arange(len(panel.values))), len(panel.values)
    step = infer_step(times, np.ones(rows - 1, bool)) or Step("number")
    return replace(panel, source=replace(panel.source, step=step))


def evaluate_long_term(
    model: str, dataset: str, data: Any, horizon: int = 96, seed: int = 2021
) -> Scores:
    """Trains `model` on `data` by its authors' recipe for `dataset`, and scores the test split."""
    figures = long_term(Experiment("long-term", model, dataset, seed), data, horizon)[model]
    return Scores(figures["MSE"], figures["MAE"], int(figures["windows"]))


@dataclass(frozen=True)
class _Masked:
    """Each window with cells hidden at random, in one of `masks` ways."""

    windows: ForecastWindows
    rate: float
    masks: int

    def __len__(self) -> int:
        return len(self.windows) * self.masks

    def batch(self, indices: Rows) -> Batch:
        inputs, _ = self.windows.batch(indices // self.masks)
        x: NDArray = inputs["x"]
        hidden = np.random.default_rng(indices).random(x.shape) < self.rate
        return inputs | {"x": np.where(hidden, np.nan, x)}, np.where(hidden, x, np.nan)


def imputation(
    experiment: Experiment, data: Any, mask_rate: float = 0.125
) -> dict[str, dict[str, float]]:
    if not 0 < mask_rate < 1:
        raise ValueError(f"mask_rate must lie between 0 and 1, not {mask_rate!r}")
    panel = as_published(data, experiment.columns)
    parts = split(panel, experiment.dataset, _IMPUTED_STEPS, 0)
    training, validation, test = (
        _Masked(w, mask_rate, m) for w, m in zip(parts, (_MASKS_PER_WINDOW, 1, 1), strict=True)
    )
    experiment.one_pass_per_epoch(len(parts[0]))
    sizes = {"task": "impute", "seq_len": _IMPUTED_STEPS, "enc_in": len(panel.channels)}
    network = experiment.trained(training, validation, squared_error, **sizes)
    # In batches of the same size, since the masks follow from them.
    ours = _figures(experiment.model, score(predictions(network, test, 256)))
    return ours | _figures("linear interpolation", _scored(test, lambda x: interpolated(x, 0)))
