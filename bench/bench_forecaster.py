"""The Forecaster's defaults on real data, its speed beside neuralforecast, and its growth."""

import os
import time
from functools import cache
from statistics import geometric_mean, median

import numpy as np
import pandas as pd
import pytest
import torch

import tsfast
from bench.forecast_cases import CASES, long_data, score
from bench.memory import in_fresh_process, resident_megabytes

score = cache(score)


@pytest.fixture(autouse=True)
def _all_threads():
    torch.set_num_threads(os.cpu_count())


def relative(result):
    return result["MASE"] / result["naive"]


@pytest.mark.parametrize("name", CASES)
def test_defaults(tabulate, name):
    def row():
        test = score(name)
        return {
            "Data": name,
            "Horizon x windows": f"{CASES[name].horizon} x {CASES[name].windows}",
            "Season": CASES[name].season,
            "MASE": f"{test['MASE']:.3f}",
            "Seasonal naive": f"{test['naive']:.3f}",
            "Ratio": f"{relative(test):.2f}",
            "80% covers": f"{test['coverage']:.1%}",
            "Time": f"{test['seconds']:.0f} s",
        }

    tabulate("forecast-defaults", row)


def test_pooled(tabulate):
    def row():
        results = pd.DataFrame(map(score, CASES))
        return {
            "Data": "All",
            "Ratio": f"{geometric_mean(relative(results)):.2f}",
            "80% covers": f"{np.average(results['coverage'], weights=results['points']):.1%}",
        }

    tabulate("forecast-defaults", row)


@pytest.mark.parametrize("model", ["moderntcn", "dlinear", "cmos"])
def test_choice_of_model(tabulate, model):
    def row():
        results = pd.DataFrame(score(name, True, model=model) for name in CASES)
        return {
            "Model": model,
            "Geometric mean ratio": f"{geometric_mean(relative(results)):.3f}",
            "Worst ratio": f"{relative(results).max():.2f}",
            "Time": f"{results['seconds'].sum():.0f} s",
        }

    tabulate("forecast-choice", row)


def seconds(run, repeats=1):
    def once():
        start = time.perf_counter()
        run()
        return time.perf_counter() - start

    return median(once() for _ in range(repeats))


@pytest.mark.parametrize(("name", "horizon"), [("ETTh1", 96), ("M4 Hourly", 48)])
def test_beside_neuralforecast(tabulate, name, horizon):
    from neuralforecast import NeuralForecast
    from neuralforecast.models import TimesNet

    frame, quiet = (
        long_data(name),
        {"logger": False, "enable_progress_bar": False, "enable_model_summary": False},
    )
    sizes = {"hidden_size": 16, "conv_hidden_size": 32, "top_k": 5, "encoder_layers": 2}
    model = TimesNet(
        horizon,
        96,
        **sizes,
        max_steps=200,
        num_lr_decays=1,  # Its default gives a float that torch 2.16 refuses.
        windows_batch_size=32,
        learning_rate=2e-3,
        **quiet,
    )
    theirs = NeuralForecast([model], "h" if name == "ETTh1" else 1)
    ours = tsfast.Forecaster(
        "timesnet", horizon, input_size=96, max_epochs=1, batch_size=32, model_args={"top_k": 5}
    )

    def row():
        fits = [seconds(lambda own=own: own.fit(frame)) for own in (theirs, ours)]
        slow, fast = (1e3 * seconds(own.predict, 15) for own in (theirs, ours))
        return {
            "Data": f"{name}, {frame['unique_id'].nunique()} series",
            "neuralforecast `fit`, s": f"{fits[0]:.1f}",
            "tsfast `fit`, s": f"{fits[1]:.2f} ({fits[0] / fits[1]:.1f}x)",
            "neuralforecast `predict`, ms": f"{slow:.1f}",
            "tsfast `predict`, ms": f"{fast:.2f} ({slow / fast:.1f}x)",
        }

    tabulate("forecast-speed", row)


def fit_and_predict(count):
    """Seconds, and the whole process's peak memory, with the data."""
    y = np.random.default_rng(0).normal(size=(count, 500))
    y += np.sin(np.arange(500) * 2 * np.pi / 7)
    days = np.tile(pd.date_range("2020", periods=500).values, count)
    frame = pd.DataFrame(
        {"unique_id": np.arange(count).repeat(500), "ds": days, "y": y.ravel()}, copy=False
    )
    return seconds(
        lambda: tsfast.Forecaster(patience=10).fit(frame).predict(level=80)
    ), resident_megabytes("VmHWM")


@pytest.mark.parametrize("count", [10_000, 100_000])
def test_growth(tabulate, count):
    def row():
        taken, megabytes = in_fresh_process(fit_and_predict, count)
        return {
            "Series of 500 steps": f"{count:,}",
            "Time": f"{taken:.1f} s",
            "Peak memory": f"{megabytes:,.0f} MB",
        }

    tabulate("forecast-growth", row)
