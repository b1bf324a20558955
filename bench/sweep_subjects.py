"""What the sweep times. Each subject turns drawn sizes into calls: ours, and then its rivals'."""

import copy
import os
import subprocess
import sys
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

import tsfast
from bench import harness
from bench.moderntcn_cases import PlainLayers, TCNCase
from bench.reading_cases import read_by_pandas, write_table
from bench.timesnet_cases import Case, with_blocks_of, with_frozen_periods
from tests.series import noisy_waves
from tests.support import assert_close
from tsfast import benchmarking, models, ops
from tsfast.benchmarking.cases import waves
from tsfast.benchmarking.comparison import disagreements, runner

TASKS = {"Forecaster": "forecast", "Imputer": "impute", "AnomalyDetector": "detect"}
_FEWEST = {"length": 8, "seq_len": 16, "pred_len": 4, "rows": 1, "steps": 200, "series": 12}


class Subject(NamedTuple):
    interface: str
    name: str
    usual: dict
    calls: object
    """(sizes, backward, folder) to {contender: call}."""
    trains: bool = False
    most: float = 10
    """Times the usual work."""

    def draw(self, random):
        """Each size from tiny to ten times the usual one, evenly in its logarithm."""
        while True:
            sizes = {}
            for name, usual in self.usual.items():
                least = min(usual, _FEWEST.get(name, 1))
                sizes[name] = int(np.exp(random.uniform(np.log(least), np.log(10 * usual + 1))))
            if np.prod([max(sizes[k] / v, 0.25) for k, v in self.usual.items()]) <= self.most:
                return sizes


def _on_back_ends(case, backward):
    assert not disagreements(case, ["auto"], backward)
    case.module.train(backward)
    return {
        name: runner(case, own, backward)
        for name, own in harness.BACKENDS.items()
        if name != "numba"
    }


def op(name, sizes, backward, folder):
    return _on_back_ends(benchmarking.build(name, sizes), backward)


def model(name, sizes, backward, folder):
    """With the arguments that the estimators would give it."""
    entry, known = models.get(name), benchmarking.usual_sizes(name)
    arguments = entry.defaults.get(entry.tasks[0], {}) | sizes
    arguments["seq_len"] = entry.usable_context(sizes["seq_len"], arguments)
    arguments |= entry.fitted_to(arguments["seq_len"], sizes.get("pred_len", 0))
    if name == "deepar":
        arguments = sizes
    calls = _on_back_ends(
        benchmarking.build(name, {k: arguments[k] for k in arguments if k in known}), backward
    )
    return (
        calls if name in ("timesnet", "moderntcn") else {k: calls[k] for k in ("tsfast", "plain")}
    )


def _in_host(name, sizes):
    """A case of the fixed benchmarks, on generated windows."""
    case = (Case if name == "timesnet" else TCNCase)(**sizes)
    return case, (waves(case.batch, case.length, getattr(case, "variables", 7)),)


def accelerated(name, sizes, backward, folder):
    if name == "moderntcn":
        sizes = sizes | {"kernel": max(5, sizes["kernel"] | 1), "length": sizes["length"] // 4 * 4}
    case, batch = _in_host(name, sizes | {"length": max(12, sizes["length"])})
    host = with_blocks_of("neuralforecast", case) if name == "timesnet" else PlainLayers(case)
    calls = {
        "tsfast": harness.eager(copy.deepcopy(host), [batch], "accelerate", backward),
        "neuralforecast" if name == "timesnet" else "PyPOTS": harness.eager(
            host, [batch], "", backward
        ),
    }
    assert_close(*(call() for call in calls.values()), 1e-3)
    return calls


def runtime(name, sizes, backward, folder):
    sizes = sizes | {"length": max(12, sizes["length"] // 4 * 4)}
    if name == "timesnet":
        sizes = sizes | {"batch": 1, "per_sample": True}
    else:
        sizes = sizes | {"kernel": max(5, sizes["kernel"] | 1)}
    (case, batch), threads = _in_host(name, sizes), torch.get_num_threads()
    tsfast.save(case.model(), folder / "model", calendar=False)
    plain = (
        with_frozen_periods(case, batch) if name == "timesnet" else PlainLayers(case, merged=True)
    )
    graph, loaded = harness.to_onnx(plain, batch), tsfast.runtime.load(folder / "model", threads)
    calls = {"tsfast": partial(loaded.predict, batch[0].numpy())}
    calls |= {rival: engine(graph, batch, threads) for rival, engine in harness.ENGINES.items()}
    assert_close(*(torch.as_tensor(calls[k]()) for k in ("tsfast", "ONNX Runtime")), 1e-3)
    return calls


def _table(steps, columns):
    values = waves(1, steps, columns)[0].double().numpy()
    values[np.random.default_rng(0).random(values.shape) < 0.02] = np.nan
    return pd.DataFrame(
        values, pd.date_range("2024", periods=steps, freq="h", name="ds")
    ).add_prefix("y")


def estimator(kind, sizes, fitting, folder):
    """One epoch with `fitting`, and otherwise the prediction."""
    options = {"max_epochs": 1, "batch_size": 4, "random_state": 0, "progress": False}
    data = (
        [_table(sizes["steps"], sizes["columns"])]
        if kind in TASKS
        else noisy_waves(sizes["series"], sizes["length"], 2)
    )
    own = getattr(tsfast, kind)(**options).fit(*data)
    verb = {"Imputer": "transform", "AnomalyDetector": "detect"}.get(kind, "predict")
    call = partial(own.fit, *data) if fitting else partial(getattr(own, verb), data[0])
    return {"tsfast": call, "plain": tsfast.backend("reference")(call)}


def forest(kind, sizes, fitting, folder):
    import pyts.classification

    data, calls = noisy_waves(sizes["series"], max(32, sizes["length"]), 2), {}
    for name, library in (("tsfast", tsfast), ("pyts", pyts.classification)):
        own = getattr(library, kind)(
            n_estimators=50, random_state=0, n_jobs=torch.get_num_threads()
        )
        calls[name] = (
            partial(own.fit, *data) if fitting else partial(own.fit(*data).predict, data[0])
        )
    return calls


def reader(shape, sizes, backward, folder):
    write_table(path := folder / "table.csv", shape, sizes["kilobytes"] / 1000)
    return {"tsfast": partial(tsfast.read, path), "pandas": read_by_pandas(path)}


def command(name, sizes, backward, folder):
    """The whole process, with its imports."""
    _table(sizes["steps"], sizes["columns"]).to_csv(path := folder / "table.csv")
    words = [
        sys.executable,
        "-m",
        "tsfast.cli",
        name,
        path,
        "--max-epochs",
        "1",
        "--batch-size",
        "2",
    ]
    words += ["--horizon", "12"] * (name == "forecast")
    settings = os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    run = partial(subprocess.run, words, check=True, capture_output=True)
    return {
        "tsfast": partial(run, env=settings),
        "plain": partial(run, env=settings | {"TSFAST_BACKEND": "reference"}),
    }


def _of_model(name):
    entry, usual = models.get(name), {"batch": 32, "seq_len": min(models.get(name).context, 336)}
    usual |= {} if name == "deepar" else {"enc_in": 7}
    usual |= {"pred_len": 48} if "forecast" in entry.tasks else {}
    usual |= {"d_model": 16, "d_ff": 32} if name == "timesnet" else {}
    costly = {"time_llm": 1 / 16, "hi_patch": 0.5, "timemixerpp": 2, "mtgnn": 4}
    return Subject("module", name, usual, model, True, costly.get(name, 10))


def _of_op(name):
    usual = benchmarking.usual_sizes(name)
    return Subject(
        "op", name, {k: v for k, v in usual.items() if k not in ("top_k", "num_kernels")}, op, True
    )


_TIMESNET = {"d_model": 16, "d_ff": 32, "length": 96}
_MODERNTCN = {"variables": 7, "ratio": 1, "kernel": 51, "length": 336, "width": 64}
_TABLE, _SERIES = {"steps": 2000, "columns": 4}, {"series": 100, "length": 150}
SUBJECTS = [
    *map(_of_op, ops.__all__),
    *(_of_model(name) for name in benchmarking.names() if name not in ops.__all__),
    Subject("`accelerate`", "timesnet", _TIMESNET | {"batch": 32}, accelerated, True, 3),
    Subject("`accelerate`", "moderntcn", _MODERNTCN | {"batch": 32}, accelerated, True),
    Subject("runtime", "timesnet", _TIMESNET, runtime),
    Subject("runtime", "moderntcn", _MODERNTCN | {"batch": 1}, runtime),
    *(Subject("estimator", kind, _TABLE, estimator, True, 3) for kind in TASKS),
    Subject("estimator", "Classifier", _SERIES, estimator, True),
    *(Subject("estimator", kind, _SERIES, forest, True) for kind in ("TimeSeriesForest", "TSBF")),
    *(Subject("reader", shape, {"kilobytes": 5000}, reader) for shape in ("wide", "long")),
    *(Subject("command", name, _TABLE, command, most=3) for name in ("forecast", "impute")),
]
