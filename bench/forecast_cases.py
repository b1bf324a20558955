"""Ten real data sets, and the score of a default Forecaster on each."""

import time
from typing import NamedTuple

import numpy as np
import pandas as pd

import tsfast
from tests.folders import shared


class Case(NamedTuple):
    path: str
    horizon: int
    season: int
    windows: int = 1
    """How many horizons at the end are scored."""


CASES = {
    "ETTh1": Case("long_term/ETTh1.csv", 96, 24, 30),
    "ETTm1": Case("long_term/ETTm1.csv.gz", 96, 96, 60),
    "Weather": Case("long_term/weather.csv.gz", 96, 144, 60),
    "Exchange": Case("long_term/exchange_rate.csv", 96, 7, 15),
    "ILI": Case("long_term/national_illness.csv", 24, 52, 8),
    "M4 Hourly": Case("short_term/m4/Hourly-train.csv", 48, 24),
    "M4 Weekly": Case("short_term/m4/Weekly-train.csv", 13, 1),
    "hospital": Case("deepar/hospital_dataset.tsf", 12, 12),
    "tourism": Case("deepar/tourism_monthly_dataset.tsf", 24, 12),
    "weekly electricity": Case("deepar/electricity_weekly_dataset.tsf", 8, 52),
}


def long_data(name):
    """All of a set, test rows included, as `unique_id, ds, y`."""
    frame = tsfast.read(path := shared(f"data/{CASES[name].path}"), duplicates="mean")
    if name.startswith("M4"):
        test = tsfast.read(str(path).replace("train", "test"))
        test["ds"] += test["unique_id"].map(frame.groupby("unique_id").size())
        return pd.concat([frame, test], ignore_index=True)
    if "unique_id" not in frame:
        frame = frame.rename(columns={"date": "ds"}).melt(
            "ds", var_name="unique_id", value_name="y"
        )
    frame.attrs = {}
    return frame


def score(name, for_validation=False, **options):
    """`for_validation` leaves the test rows out, and scores as many before them."""
    (_, horizon, season, windows), frame = (
        CASES[name],
        long_data(name).sort_values(["unique_id", "ds"]),
    )
    from_end = (
        frame.groupby("unique_id").cumcount(ascending=False) - for_validation * horizon * windows
    )
    frame, from_end = frame[from_end >= 0], from_end[from_end >= 0]
    by_series = frame.groupby("unique_id")["y"]
    # Each row's value a whole number of seasons back, before its cutoff.
    lags = season * ((-1 - from_end) % horizon // season + 1)
    frame["naive"] = np.select(
        [lags == lag for lag in lags.unique()], [by_series.shift(lag) for lag in lags.unique()]
    )
    scales = (
        by_series.diff(season)
        .abs()[from_end >= horizon * windows]
        .groupby(frame["unique_id"])
        .mean()
    )

    start = time.perf_counter()
    forecaster = tsfast.Forecaster(horizon=horizon, random_state=0).set_params(**options)
    result = forecaster.cross_validation(frame[["unique_id", "ds", "y"]], windows, level=80)
    seconds, model = time.perf_counter() - start, forecaster.model
    result = result.merge(frame[["unique_id", "ds", "naive"]]).dropna()
    errors = (
        result[[model, "naive"]].sub(result["y"], axis=0).abs().groupby(result["unique_id"]).mean()
    )
    ours, naive = errors.div(scales, axis=0).mean()
    covered = result["y"].between(result[f"{model}-lo-80"], result[f"{model}-hi-80"])
    return {
        "MASE": ours,
        "naive": naive,
        "coverage": covered.mean(),
        "points": len(covered),
        "seconds": seconds,
    }
