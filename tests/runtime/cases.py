"""Small fitted estimators of every kind, and windows for them."""

from functools import cache

import numpy as np
import pandas as pd

import tsfast
from tests.estimators.test_forecaster import SMALL
from tests.series import noisy_waves

LENGTH, HORIZON = 16, 4
COVARIATES = {
    "past_covariates": ["heat"],
    "future_covariates": ["price", "weather"],
    "static_covariates": ["region"],
}


def table(rows, seed=0):
    random, steps = np.random.default_rng(seed), np.arange(rows)
    far = 1e9 + np.sin(steps * np.pi / 4) + random.normal(0, 0.2, rows)
    columns = {"far": far, "small": 1e-4 * random.normal(size=rows).cumsum()}
    return pd.DataFrame(columns, pd.date_range("2024-01-01", periods=rows, freq="3h"))


def shops(rows, seed=0):
    random, frames = np.random.default_rng(seed), []
    for i, name in enumerate("abc"):
        extras = {
            "heat": random.normal(20, 5, rows),
            "price": random.uniform(1, 2, rows),
            "weather": random.choice(["sun", "rain"], rows),
            "region": "NSN"[i],
        }
        y = 10.0**i * (5 - 2 * extras["price"] + random.normal(0, 0.1, rows))
        times = pd.date_range("2024-01-01", periods=rows)
        frames.append(pd.DataFrame({"unique_id": name, "ds": times, "y": y, **extras}))
    return pd.concat(frames, ignore_index=True)


def gappy_windows(length=LENGTH, count=5):
    x = np.stack([table(length, seed).to_numpy() for seed in range(1, count + 1)])
    x[1, ::3, 0] = x[2, :, 1] = x[3, -1] = np.nan
    x[4, :, 1] = 7
    return x


@cache
def fitted(kind, model):
    options = {"max_epochs": 1, "batch_size": 4, "random_state": 0, "model_args": SMALL.get(model)}
    if kind == "classifier":
        x, y = noisy_waves(30, 2 * LENGTH, classes=3)
        labels = np.array(["low", "mid", "top"])[y]
        return tsfast.Classifier(model, **options).fit(100 + x.reshape(30, LENGTH, 2), labels)
    options["input_size"] = LENGTH
    if kind.endswith("imputer"):
        return tsfast.Imputer(model, from_interpolation=kind == "imputer", **options).fit(
            table(200)
        )
    if kind == "detector":
        return tsfast.AnomalyDetector(model, **options).fit(table(200))
    if kind == "panel detector":
        return tsfast.AnomalyDetector(model, columns=["y"], **options).fit(shops(80))
    if kind == "covariates":
        return tsfast.Forecaster(model, HORIZON, **COVARIATES, **options).fit(shops(80))
    jointly = kind == "joint forecaster"
    return tsfast.Forecaster(model, HORIZON, jointly=jointly, **options).fit(table(200))


def shop_windows():
    """A history and a future as frames, and the same as the runtime's arguments."""
    frame = shops(LENGTH + HORIZON, seed=1).replace({"unique_id": {"c": "new"}})
    frame.loc[3, ["y", "heat"]] = np.nan
    is_past = frame.groupby("unique_id").cumcount() < LENGTH
    arrays = {name: column.to_numpy().reshape(3, -1) for name, column in frame.items()}
    covariates = {
        "heat": arrays["heat"][:, :LENGTH],
        "price": arrays["price"],
        "weather": arrays["weather"],
        "region": arrays["region"][:, 0],
    }
    arguments = {"x": arrays["y"][:, :LENGTH, None], "series": ["a", "b", "new"]}
    return frame[is_past], frame[~is_past], arguments | {"covariates": covariates}


def in_runtime(model, folder, threads=1, **options):
    path = folder / "model.safetensors"
    model.save(path) if hasattr(model, "save") else tsfast.save(model, path, **options)
    return tsfast.runtime.load(path, threads)


def assert_alike(found, expected, tolerance=2e-4):
    """On the scale of each window's and channel's variation, which a level of 1e9 would hide."""
    expected = np.asarray(expected, float)
    spread = np.nan_to_num(np.ptp(expected, axis=1, keepdims=True))
    assert found.shape == expected.shape
    np.testing.assert_array_equal(np.isnan(found), np.isnan(expected))
    allowed = tolerance * spread + 1e-14 * abs(expected) + 1e-9
    assert not (abs(found - expected) > allowed).any(), np.nanmax(abs(found - expected) / allowed)
