"""The forests' contenders and data. Imports no torch, which would distort their memory."""

from functools import cache

import tsfast
from bench.memory import peak_growth
from tests.series import archive, noisy_waves

GENERATED = {"1,000 x 512": (1000, 512), "10,000 x 512": (10_000, 512), "3,001 x 37": (3001, 37)}


@cache
def data(name):
    """The training set and the test set."""
    if name in GENERATED:
        return [noisy_waves(*GENERATED[name], seed=seed) for seed in (0, 1)]
    return [archive(name, part) for part in ("TRAIN", "TEST")]


def forest(contender, model="TimeSeriesForest", **options):
    if contender != "pyts":
        return getattr(tsfast, model)(**options)
    import pyts.classification

    return getattr(pyts.classification, model)(**options)


def fit_growth(contender, name):
    """Of fitting and predicting, after a small run has loaded every library."""
    (x, y), (new, _) = data(name)
    forest(contender, n_estimators=2).fit(x[:9], y[:9]).predict(new[:9])
    return peak_growth(lambda: forest(contender, random_state=0, n_jobs=-1).fit(x, y).predict(new))
