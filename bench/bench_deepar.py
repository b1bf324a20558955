"""DeepAR beside GluonTS's, its paper's ablations, and its growth."""

import os
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch

import tsfast
from bench.bench_forecaster import seconds
from bench.deepar_cases import CASES, forecaster, gluonts, history_and_truth, ours
from bench.memory import in_fresh_process, resident_megabytes
from tsfast.evaluation import probabilistic_scores

SEEDS = (0, 1, 2)
LOSS = "weighted quantile loss"


@pytest.fixture(autouse=True)
def _all_threads():
    torch.set_num_threads(os.cpu_count())


def scored(name, paths, taken):
    return probabilistic_scores(paths.astype(float), history_and_truth(name)[1]) | {
        "seconds": float(taken)
    }


@cache
def both(name):
    """Each one's mean scores over the seeds, and the likelihood."""
    own, theirs = [], []
    for seed in SEEDS:
        fitted, *result = ours(name, seed)
        own.append(scored(name, *result))
        result = gluonts(name, seed, fitted)
        theirs.append(scored(name, result["paths"], result["seconds"]))
    return pd.DataFrame(own).mean(), pd.DataFrame(theirs).mean(), fitted.model_args_["likelihood"]


@pytest.mark.parametrize("name", CASES)
def test_beside_gluonts(tabulate, name):
    def row():
        own, theirs, likelihood = both(name)
        gain = theirs["seconds"] / own["seconds"]
        return {
            "Data": f"{name}, {likelihood}",
            "Loss": f"{own[LOSS]:.4f}",
            "GluonTS's": f"{theirs[LOSS]:.4f}",
            "Ratio": f"{own[LOSS] / theirs[LOSS]:.2f}",
            "80% covers": f"{own['80% coverage']:.1%}",
            "GluonTS's covers": f"{theirs['80% coverage']:.1%}",
            "Time": f"{own['seconds']:.1f} s",
            "GluonTS's time": f"{theirs['seconds']:.1f} s ({gain:.1f}x)",
        }

    tabulate("deepar", row)


def test_on_average(tabulate):
    def row():
        own, theirs = np.array([[each[LOSS] for each in both(name)[:2]] for name in CASES]).T
        means = {"Loss": f"{own.mean():.4f}", "GluonTS's": f"{theirs.mean():.4f}"}
        return {"Data": "Mean"} | means | {"Ratio": f"{(own / theirs).mean():.2f}"}

    tabulate("deepar", row)


ABLATIONS = {
    "DeepAR": {"likelihood": "negative-binomial"},
    "rnn-gaussian": {"likelihood": "gaussian", "weight_cap": 1},
    "rnn-negbin": {"likelihood": "negative-binomial", "weight_cap": 1, "scaling": False},
}


@pytest.mark.parametrize("variant", ABLATIONS)
def test_ablations(tabulate, variant):
    def row():
        cells = {"ND / 0.9-risk": variant}
        for name in ("parts", "hospital"):
            runs = [scored(name, *ours(name, seed, **ABLATIONS[variant])[1:]) for seed in SEEDS]
            means = pd.DataFrame(runs).mean()
            cells[name] = f"{means['ND']:.4f} / {means['0.9-risk']:.4f}"
        return cells

    tabulate("deepar-ablations", row)


@pytest.mark.parametrize("threads", [2, 1])
@pytest.mark.parametrize("name", ["tourism", "hospital"])
def test_sampling(tabulate, name, threads):
    """Ours is the whole `predict` on 32 series, and GluonTS's its network alone."""
    torch.set_num_threads(threads)
    history = history_and_truth(name)[0]
    fitted = forecaster(name, 0).set_params(max_epochs=1)
    fitted.fit(history[history["unique_id"].isin(history["unique_id"].unique()[:32])])

    def row():
        theirs = 1e3 * gluonts(name, 0, fitted, epochs=1, timings=15)["sampling"]
        own = 1e3 * seconds(lambda: fitted.predict(level=80), 31)
        about = f"{fitted.model_args_['likelihood']}, {CASES[name].horizon} steps"
        times = {"GluonTS": f"{theirs:.0f}", "tsfast": f"{own:.1f} ({theirs / own:.1f}x)"}
        return {"ms": about, "Threads": threads} | times

    tabulate("deepar-sampling", row)


def fit_and_predict(count, length=100):
    random = np.random.default_rng(0)
    y = random.lognormal(3, 2, (count, 1)) * random.gamma(9, size=(count, length))
    months = np.tile(pd.date_range("2015", periods=length, freq="MS").values, count)
    frame = pd.DataFrame(
        {"unique_id": np.arange(count).repeat(length), "ds": months, "y": y.ravel()}
    )
    taken = seconds(lambda: tsfast.Forecaster("deepar", 12).fit(frame).predict(level=80))
    return taken, resident_megabytes("VmHWM")


def test_growth(tabulate):
    def row():
        taken, megabytes = in_fresh_process(fit_and_predict, 100_000)
        return {
            "Series": "100,000",
            "Time": f"{taken:.0f} s",
            "Peak memory": f"{megabytes:,.0f} MB",
        }

    tabulate("deepar-growth", row)
