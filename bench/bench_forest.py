"""TimeSeriesForest, TSBF and window features beside pyts."""

from functools import cache

import numpy as np
import pytest
import torch

import tsfast
from bench.forest_cases import GENERATED, data, fit_growth, forest
from bench.memory import in_fresh_process
from tests.series import COMPLETE_UCR, noisy_waves

SETS = [*COMPLETE_UCR, *GENERATED]
SHAPES = [(1000, 512), (10_000, 512), (1, 24), (1, 512), (50, 150), (3001, 37), (3, 9973)]
ONLY_OURS = ["DodgerLoopDay", "PickupGestureWiimoteZ", "JapaneseVowels"]
BACKENDS = {"tsfast": "cpp", "numba": "numba", "pyts": "auto"}
SEEDS = range(5)


@pytest.mark.parametrize("contender", BACKENDS)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_features(measure, shape, contender):
    from pyts.classification._time_series_forest import WindowFeatureExtractor

    x = noisy_waves(*shape)[0]
    theirs = WindowFeatureExtractor(random_state=0).fit(x)

    def run(x=x):
        if contender == "pyts":
            return theirs.transform(x)
        return tsfast.ops.window_features(x, theirs.indices_)

    with tsfast.backend(BACKENDS[contender]):
        np.testing.assert_allclose(run(x[:9]), theirs.transform(x[:9]), atol=1e-12)
        measure("forest-features", "{:,} x {:,}".format(*shape), contender, run)


@cache
def fitted(contender, name):
    return forest(contender, random_state=0, n_jobs=-1).fit(*data(name)[0])


@pytest.mark.parametrize("contender", ["tsfast", "pyts"])
@pytest.mark.parametrize("name", [*SETS, "TSBF, GunPoint", "TSBF, SwedishLeaf"])
def test_fit(measure, threads, name, contender):
    *model, source = name.split(", ")
    own, (x, y) = forest(contender, *model, random_state=0, n_jobs=threads), data(source)[0]
    slow = contender == "pyts" and len(x) >= 390
    measure("forest-fit", name, contender, lambda: own.fit(x, y), slow=slow)
    assert own.score(x, y) > 0.9


@pytest.mark.parametrize("contender", BACKENDS)
@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize("rows", ["row", "batch"])
def test_predict(measure, threads, rows, name, contender):
    if rows == "row" and threads > 1:
        pytest.skip("threads only slow pyts down on one row, and tsfast uses none")
    own = fitted(contender.replace("numba", "tsfast"), name)
    x = data(name)[1][0][: 1 if rows == "row" else None]
    getattr(own, "_rfc", own).n_jobs = threads
    expected = torch.as_tensor(own.predict_proba(x))
    with tsfast.backend(BACKENDS[contender]):
        measure(f"forest-{rows}", name, contender, lambda: own.predict_proba(x), expected)


@pytest.mark.parametrize("name", ["Rock", "Adiac", *GENERATED])
def test_memory(tabulate, name):
    def row():
        sizes = {c: f"{in_fresh_process(fit_growth, c, name):.1f}" for c in ("pyts", "tsfast")}
        return {"MB": name} | sizes

    tabulate("forest-memory", row)


SETTINGS = {
    "pyts": ("pyts", {}),
    "tsfast": ("tsfast", {}),
    "`n_windows=4.0`": ("tsfast", {"n_windows": 4.0}),
    "`n_windows=16.0`": ("tsfast", {"n_windows": 16.0}),
    "TSBF": ("tsfast", {"model": "TSBF"}),
}


@cache
def accuracy(name, setting):
    (contender, options), (training, test) = SETTINGS[setting], data(name)
    forests = (forest(contender, random_state=seed, n_jobs=-1, **options) for seed in SEEDS)
    return np.mean([own.fit(*training).score(*test) for own in forests])


@pytest.mark.parametrize("name", [*COMPLETE_UCR, "Mean", *ONLY_OURS])
def test_accuracy(tabulate, name):
    names = COMPLETE_UCR if name == "Mean" else [name]
    settings = list(SETTINGS)[name in ONLY_OURS :]
    row = tabulate(
        "forest-accuracy",
        lambda: (
            {"Accuracy": name}
            | {s: f"{np.mean([accuracy(each, s) for each in names]):.3f}" for s in settings}
        ),
    )
    assert name != "Mean" or float(row["tsfast"]) >= float(row["pyts"]) - 0.005
