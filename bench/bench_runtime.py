"""The runtime without torch and the exported graphs, at batch 1."""

import itertools
import os
import subprocess
import sys
import time
from functools import cache
from statistics import median

import numpy as np
import pytest
import torch

import tsfast
from bench import harness
from bench.moderntcn_cases import PlainLayers, TCNCase
from bench.report import figure
from bench.timesnet_cases import Case, etth1_test_windows, with_frozen_periods
from tests.folders import ROOT, shared
from tests.series import archive
from tests.support import assert_close, on_instruction_set
from tsfast import native
from tsfast.benchmarking.timing import times_in_turn

# Each with the speed-up that it is held to.
NETWORKS = {
    "TimesNet, trained": (Case(batch=1, trained=True, per_sample=True), "15x"),
    "ModernTCN": (TCNCase(batch=1), "3x"),
    "TimesNet, untrained 24/40, length 101": (Case(24, 40, 1, 101, per_sample=True), ""),
    "ModernTCN, 5 variables, width 40, length 997": (TCNCase(5, 3, 1, 31, 997, 40), ""),
}


@pytest.fixture(params=[name for name in native.instruction_sets() if name != "baseline"])
def instruction_set(request):
    with on_instruction_set(request.param):
        yield request.param


def in_turns(runs):
    """Each one's median and 99th percentile over single calls, in microseconds."""
    times = times_in_turn(runs, 1.5, rest=0.05)  # So that the last one's threads stop spinning.
    return {name: 1e6 * np.percentile(each, [50, 99]) for name, each in times.items()}


def cell(percentiles):
    return " / ".join(map(figure, percentiles))


def cycling(predict, inputs):
    upcoming = itertools.cycle(inputs)
    return lambda: predict(**next(upcoming))


def windows_of(case):
    """32 test windows, one at a time."""
    if isinstance(case, TCNCase):
        batches = [(x[None],) for x in TCNCase(**vars(case) | {"batch": 32}).batches()[0][0]]
    else:
        batches = case.batches()
    names = "x", "marks"
    return [{n: t.numpy() for n, t in zip(names, each, strict=False)} for each in batches]


def rivals(case, threads):
    batch = case.batches()[0]
    plain = PlainLayers(case) if isinstance(case, TCNCase) else with_frozen_periods(case, batch)
    graph = harness.to_onnx(plain, batch)
    return {name: engine(graph, batch, threads) for name, engine in harness.ENGINES.items()}


@pytest.mark.parametrize("name", NETWORKS)
def test_latency(tabulate, tmp_path, threads, instruction_set, name):
    (case, target), path = NETWORKS[name], tmp_path / "model"
    tsfast.save(model := case.model(), path, calendar=True)
    runtime, inputs = tsfast.runtime.load(path, threads), windows_of(case)
    with tsfast.backend("reference"), torch.no_grad():
        expected = model(*map(torch.from_numpy, inputs[0].values()))
    assert_close(torch.from_numpy(runtime.predict(**inputs[0])), expected)
    runs = {"tsfast": cycling(runtime.predict, inputs)} | rivals(case, threads)

    def row():
        found = in_turns(runs)
        gain = min(found[engine][0] for engine in harness.ENGINES) / found["tsfast"][0]
        about = {"Microseconds": name, "Build": instruction_set, "Threads": threads}
        cells = {contender: cell(each) for contender, each in found.items()}
        return about | cells | {"Speed-up": f"{gain:.1f}x", "Target": target}

    tabulate("runtime-latency", row)


@cache
def estimator(name):
    """With the arguments for one window each. Training longer would not change the time."""
    if name == "TimeSeriesForest on GunPoint":
        forest = tsfast.TimeSeriesForest(random_state=0).fit(*archive("GunPoint", "TRAIN"))
        return forest, [{"x": row[None]} for row in archive("GunPoint", "TEST")[0]]
    values = tsfast.read(shared("data/long_term/ETTh1.csv")).iloc[:, 1:].to_numpy()
    options = {"max_epochs": 1, "random_state": 0}
    if name == "Forecaster, the ModernTCN above":
        options |= {"jointly": True, "input_size": 336, "model_args": {"dims": [64]}}
        fitted = tsfast.Forecaster(horizon=96, season_length=24, **options).fit(values[:8640])
    else:
        fitted = getattr(tsfast, name)(**options).fit(values[:8640])
    starts = range(12_000, 14_000, 60)
    windows = [values[None, at : at + fitted.input_size_].copy() for at in starts]
    for window in windows if name == "Imputer" else ():
        window[0, ::9] = np.nan
    return fitted, [{"x": window} for window in windows]


ESTIMATORS = ["TimeSeriesForest on GunPoint", "Forecaster, the ModernTCN above"]
ESTIMATORS += ["Forecaster", "Imputer", "AnomalyDetector"]


@pytest.mark.parametrize("name", ESTIMATORS)
def test_estimators(tabulate, tmp_path, instruction_set, name):
    fitted, inputs = estimator(name)
    fitted.save(tmp_path / "model")
    loaded = {threads: tsfast.runtime.load(tmp_path / "model", threads) for threads in (1, 2)}
    runs = {
        "One thread": cycling(loaded[1].predict, inputs),
        "Two threads": cycling(loaded[2].predict, inputs),
    }
    steps = np.concatenate([each["x"][0] for each in inputs])
    runs["A stream's step"] = cycling(
        loaded[1].stream().update, [{"observation": s} for s in steps]
    )
    about = {"Microseconds": name, "Build": instruction_set}
    tabulate("runtime-estimators", lambda: about | {k: cell(v) for k, v in in_turns(runs).items()})


@pytest.mark.parametrize("name", [name for name in NETWORKS if "TimesNet" in name] + ["ModernTCN"])
def test_export(tabulate, tmp_path, threads, name):
    import onnxruntime

    case = NETWORKS[name][0]
    tsfast.export(case.model(), tmp_path / "model.onnx", calendar=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx", options)
    runs = {
        "Exported": cycling(lambda **feed: session.run(None, feed), windows_of(case)),
        "Plain layers": rivals(case, threads)["ONNX Runtime"],
    }

    def row():
        found = in_turns(runs)
        share = found["Exported"][0] / found["Plain layers"][0]
        about = {"Microseconds": name, "Threads": threads}
        return about | {k: cell(v) for k, v in found.items()} | {"Share": f"{share:.2f}"}

    tabulate("runtime-export", row)


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    """An environment with only what the docs' install command brings."""
    folder = tmp_path_factory.mktemp("bare")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    pins = [f"{name}=={__import__(name).__version__}" for name in ("numpy", "safetensors")]
    subprocess.run([folder / "bin/pip", "install", "-q", "--no-deps", ROOT, *pins], check=True)
    return folder / "bin/python"


@pytest.mark.parametrize("name", ["TimesNet, trained", "ModernTCN", ESTIMATORS[0]])
def test_start_and_memory(tabulate, tmp_path, bare_python, name):
    path = tmp_path / "model"
    if name in NETWORKS:
        case = NETWORKS[name][0]
        tsfast.save(case.model(), path, calendar=True)
        windows = etth1_test_windows(case.length)
        np.savez(f"{path}.npz", **windows.batch(np.arange(0, len(windows), 10))[0])
    else:
        estimator(name)[0].save(path)
        np.savez(f"{path}.npz", x=archive("GunPoint", "TEST")[0])

    def run(*arguments):
        start, environment = time.time(), {"PATH": os.environ["PATH"]}
        output = subprocess.check_output([bare_python, *arguments], cwd=tmp_path, env=environment)
        finished, *rest = map(float, output.split())
        return 1e3 * (finished - start), *rest

    def row():
        script = ROOT / "bench/runtime_process.py"
        alone = "-c", "import numpy, time; print(time.time())"
        pairs = [(run(*alone)[0], run(script, path, "1")[0]) for _ in range(41)]
        numpy_only, ours = map(median, zip(*pairs, strict=True))
        _, peak, growth = run(script, path, "1000000")
        return {
            "Model": name,
            "`import numpy`": f"{numpy_only:.0f} ms",
            "First prediction": f"{ours:.0f} ms ({ours / numpy_only:.2f}x)",
            "Peak memory": f"{peak:.0f} MB",
            "Growth": f"{growth:.1f} MB",
        }

    tabulate("runtime-start", row)
