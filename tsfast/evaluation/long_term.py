"""Time-Series-Library's long-term forecasting protocol, with every test window scored."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import pandas as pd
from torch import Tensor

from tsfast import models
from tsfast.data.calendar import calendar_features
from tsfast.data.scaling import Scaler
from tsfast.data.table import Table, as_table
from tsfast.data.windows import ForecastWindows, origins_within
from tsfast.models.recipes import LONG_TERM
from tsfast.training import Settings, predictions, seeded, train

# The rows at which training, validation and test end.
_SPLITS = {"ETTh1": (8640, 11520, 14400)}


class Scores(NamedTuple):
    """Errors in standard deviations of the training rows."""

    mse: float
    mae: float
    windows: int


def evaluate_long_term(
    model: str, dataset: str, data: Any, horizon: int = 96, seed: int = 2021
) -> Scores:
    """Trains `model` on `data` by its authors' recipe for `dataset`, and scores the test split."""
    if (model, dataset) not in LONG_TERM:
        raise ValueError(f"no recipe for {model} on {dataset}; there are {sorted(LONG_TERM)}")
    recipe, table = LONG_TERM[model, dataset], as_table(data)
    training, validation, test = split(table, dataset, recipe.model["seq_len"], horizon)
    settings = Settings(**recipe.training)
    with seeded(seed):
        network = models.get(model).build(
            task="forecast", pred_len=horizon, enc_in=len(table.names), **recipe.model
        )
        train(network, training, validation, settings)
    return score(predictions(network, test, settings.batch_size))


def split(table: Table, dataset: str, context: int, horizon: int) -> list[ForecastWindows]:
    """The training, validation and test windows."""
    ends = _SPLITS[dataset]
    if len(table.values) < ends[-1]:
        raise ValueError(f"{dataset} needs {ends[-1]} rows, but the data has {len(table.values)}")
    values = Scaler.fit(table.values[: ends[0]]).transform(table.values)
    marks = calendar_features(pd.DatetimeIndex(table.times), "h")  # As published, for every set.
    return [
        ForecastWindows(values, marks, context, horizon, origins_within(*rows, context, horizon))
        for rows in pairwise((0, *ends))
    ]


def score(batches: Iterable[tuple[Tensor, Tensor]]) -> Scores:
    squared = absolute = 0.0
    windows = 0
    for prediction, target in batches:
        error = (prediction - target).double().flatten(1)
        squared += error.square().mean(1).sum().item()
        absolute += error.abs().mean(1).sum().item()
        windows += len(error)
    return Scores(squared / windows, absolute / windows, windows)
