"""Beijing Air-Quality and PhysioNet with cells hidden, and each contender's estimates of them."""

import time
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

import tsfast
from bench.case_studies import stays
from tests.folders import shared

PATTERNS = ("10%", "50%", "90%", "blocks")
_WINDOW, _STRIDE = 24, 6


class Task(NamedTuple):
    """Frames with the hidden cells removed, and the truth of `test`, all standardised."""

    training: pd.DataFrame
    validation: pd.DataFrame
    test: pd.DataFrame
    truth: pd.DataFrame

    def errors(self, filled):
        """MAE and RMSE on the hidden cells."""
        hidden = (self.test.isna() & self.truth.notna())[self.truth.columns].to_numpy()
        errors = (filled[self.truth.columns] - self.truth).to_numpy()[hidden]
        return abs(errors).mean(), np.sqrt(np.square(errors).mean())


def hidden_cells(shape, pattern):
    random = np.random.default_rng(0)
    if pattern != "blocks":
        return random.random(shape) < int(pattern[:-1]) / 100
    # Runs of 4 to 24 hours in one variable, about a fifth of all cells.
    lengths = (random.random(shape) < 1 / 63) * random.integers(4, 25, shape)
    steps = np.arange(shape[0])[:, None]
    return np.maximum.accumulate(steps + lengths) > steps


@cache
def beijing_table():
    stations = []
    for path in sorted(shared("data/imputation/beijing_air_quality").glob("*.csv.gz")):
        table = pd.read_csv(path)
        table.index = pd.to_datetime(table[["year", "month", "day", "hour"]])
        stations.append(
            table.iloc[:, 5:].select_dtypes("number").add_prefix(table["station"].iloc[0])
        )
    return pd.concat(stations, axis=1)


def beijing(pattern, for_validation=False):
    """SAITS's split. `for_validation` scores the validation months in place of the test."""
    table = beijing_table()
    table = (table - table["2014-11":].mean()) / table["2014-11":].std()
    gappy = table.mask(hidden_cells(table.shape, pattern))
    validation = slice("2014-01", "2014-10")
    scored = validation if for_validation else slice("2013-12")
    return Task(gappy["2014-11":], gappy[validation], gappy[scored], table[scored])


def physionet():
    """Hourly means over 48 hours, split by patient, with a tenth of the values hidden."""
    rows = stays().assign(ds=lambda r: (r["ds"] // pd.Timedelta("1h")).clip(upper=47))
    table = rows.pivot_table("y", ["unique_id", "ds"], "variable")
    table = table.reindex(
        pd.MultiIndex.from_product([range(500), range(48)], names=table.index.names)
    )
    table = ((table - table.loc[:319].mean()) / table.loc[:319].std()).dropna(axis=1, how="all")
    gappy = table.mask(hidden_cells(table.shape, "10%"))
    parts = (gappy.loc[a:b].reset_index() for a, b in ((0, 319), (320, 399), (400, 499)))
    return Task(*parts, table.loc[400:].reset_index(drop=True))


def ours(task, **options):
    """The filled test frame, and the seconds of training."""
    started = time.perf_counter()
    imputer = tsfast.Imputer(random_state=0, **options).fit(task.training)
    return time.perf_counter() - started, imputer.transform(task.test)


def saits(task):
    """With its paper's sizes. On one long series, overlapping windows are averaged as ours are."""
    import torch
    from pypots.imputation import SAITS

    length, stride = (48, 48) if "unique_id" in task.test else (_WINDOW, _STRIDE)

    def windows(frame):
        rows = np.arange(0, len(frame) - length + 1, stride)[:, None] + np.arange(length)
        return frame[task.truth.columns].to_numpy(np.float32)[rows], rows

    torch.manual_seed(0)
    held = windows(task.validation)[0][:: length // stride]
    validation = {"X": np.where(hidden_cells(held.shape, "10%")[::-1], np.nan, held), "X_ori": held}
    sizes = {"n_layers": 2, "d_model": 256, "n_heads": 4, "d_k": 64, "d_v": 64, "d_ffn": 128}
    epochs = 100 if stride == length else 30
    model = SAITS(
        length, held.shape[2], **sizes, dropout=0.1, epochs=epochs, patience=10, verbose=False
    )
    started = time.perf_counter()
    model.fit({"X": windows(task.training)[0]}, validation)
    seconds, (x, rows) = time.perf_counter() - started, windows(task.test)
    taper = np.minimum(np.arange(1, length + 1), np.arange(length, 0, -1))[:, None]
    total, weight = np.zeros((2, *task.truth.shape))
    np.add.at(total, rows, taper * model.impute({"X": x}))
    np.add.at(weight, rows, taper)
    return seconds, pd.DataFrame(total / weight, task.truth.index, task.truth.columns)
