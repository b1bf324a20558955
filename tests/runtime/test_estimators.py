"""Saved estimators in the runtime, against the estimators themselves."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tsfast
from tests.estimators.test_saving import RAMPS, WAVE
from tests.folders import ROOT
from tests.runtime.cases import (
    HORIZON,
    LENGTH,
    assert_alike,
    fitted,
    gappy_windows,
    in_runtime,
    shop_windows,
    shops,
    table,
)
from tests.series import noisy_waves
from tests.support import run_python

each_model = pytest.mark.parametrize("model", ["moderntcn", "timesnet"])


def as_table(window):
    return table(len(window)).assign(far=window[:, 0], small=window[:, 1])


@each_model
@pytest.mark.parametrize("kind", ["forecaster", "joint forecaster"])
@pytest.mark.pitfall(18)
def test_forecasts_and_intervals(cpp, tmp_path, kind, model):
    estimator, x = fitted(kind, model), gappy_windows()
    runtime = in_runtime(estimator, tmp_path)
    frames = [estimator.predict(as_table(window), level=80).iloc[:, 2:] for window in x]
    expected = np.array(frames).reshape(len(x), 2, HORIZON, 3).transpose(3, 0, 2, 1)
    assert_alike(runtime.predict(x), expected[0])
    assert_alike(np.concatenate([runtime.predict(window[None]) for window in x]), expected[0])
    for found, bound in zip(runtime.interval(x, 80), expected[1:], strict=True):
        assert_alike(found, bound)
    assert runtime.predict(x[:0]).shape == (0, HORIZON, 2)
    assert runtime.columns == ["far", "small"]


@each_model
def test_covariates_of_known_and_new_series(tmp_path, model):
    estimator, (history, future, arguments) = fitted("covariates", model), shop_windows()
    expected = estimator.predict(history, future)[model].to_numpy().reshape(3, HORIZON, 1)
    runtime = in_runtime(estimator, tmp_path)
    assert_alike(runtime.predict(**arguments), expected)
    stream, given = runtime.stream("a"), arguments["covariates"]
    for step in range(LENGTH):
        ahead = {name: given[name][0, step : step + 1 + HORIZON] for name in ("price", "weather")}
        now = {"heat": given["heat"][0, step], "region": "N"}
        found = stream.update(arguments["x"][0, step], covariates=now | ahead)
    assert_alike(found[None], expected[:1])
    with pytest.raises(ValueError, match="covariates are"):
        runtime.predict(arguments["x"])


@each_model
@pytest.mark.parametrize("length", [3, LENGTH, 50])
def test_imputation_and_scores_at_any_length(tmp_path, model, length):
    x, imputer, detector = (
        gappy_windows(length),
        fitted("imputer", model),
        fitted("detector", model),
    )
    found = in_runtime(imputer, tmp_path).predict(x)
    assert_alike(found, [imputer.transform(as_table(window)) for window in x])
    np.testing.assert_array_equal(found[~np.isnan(x)], x[~np.isnan(x)])
    runtime = in_runtime(detector, tmp_path)
    expected = [detector.detect(as_table(window))["score"] for window in x]
    np.testing.assert_allclose(runtime.predict(x), expected, rtol=2e-3, atol=1e-4)
    assert runtime.threshold == detector.threshold_
    assert runtime.predict(x[:0]).shape == (0, length)


def test_an_imputer_that_stands_alone(tmp_path):
    imputer, x = fitted("lone imputer", "moderntcn"), gappy_windows()
    found = in_runtime(imputer, tmp_path).predict(x)
    again = tsfast.load(tmp_path / "model.safetensors")
    assert_alike(found, [again.transform(as_table(window)) for window in x])


def test_a_detector_knows_its_series(tmp_path):
    detector = fitted("panel detector", "moderntcn")
    frame = shops(20, seed=1).replace({"unique_id": {"c": "new"}})
    x = frame["y"].to_numpy().reshape(3, 20, 1)
    found = in_runtime(detector, tmp_path).predict(x, series=["a", "b", "new"])
    np.testing.assert_allclose(found.ravel(), detector.detect(frame)["score"], rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize("name", ["moderntcn", "timesnet", "TimeSeriesForest", "TSBF"])
def test_classes_and_probabilities(cpp, tmp_path, name):
    x, y = noisy_waves(30, 2 * LENGTH, classes=3)
    x = 100 + x.reshape(30, LENGTH, 2)
    is_forest = name[0] == "T"
    estimator = getattr(tsfast, name)(40).fit(x, y) if is_forest else fitted("classifier", name)
    runtime = in_runtime(estimator, tmp_path)
    x[0, 3] = np.nan
    np.testing.assert_allclose(runtime.predict_proba(x), estimator.predict_proba(x), atol=1e-5)
    np.testing.assert_array_equal(runtime.predict(x), estimator.predict(x), strict=True)
    stream = runtime.stream()
    assert [stream.update(row) for row in x[1]][-1] == estimator.predict(x[1:2])[0]


SAVED = ["time_series_forest", "tsbf", "classifier", "imputer", "detector"]


@pytest.mark.parametrize("name", SAVED)
def test_files_of_format_1(name):
    folder = ROOT / "tests/estimators/format_1"
    expected = np.array(json.loads((folder / "results.json").read_text())[name], float)
    runtime = tsfast.runtime.load(folder / f"{name}.safetensors")
    if runtime.task == "classify":
        found = runtime.predict_proba(RAMPS)
    else:
        found, expected = (
            runtime.predict(WAVE[None, :, None]).ravel(),
            expected.reshape(24, -1)[:, 0],
        )
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("kind", ["forecaster", "imputer", "detector"])
def test_a_stream_gives_the_newest_windows_result_and_survives_a_bad_step(tmp_path, kind):
    runtime, rows = in_runtime(fitted(kind, "moderntcn"), tmp_path), gappy_windows(40)[1]
    stream = runtime.stream()
    for step, row in enumerate(rows, 1):
        for wrong in ([1.0], [np.inf, 1], ["a", "b"]):
            with pytest.raises((TypeError, ValueError), match="observation"):
                stream.update(wrong)
        found = stream.update(row)
        if step < LENGTH:
            assert found is None
        else:
            whole = runtime.predict(rows[None, step - LENGTH : step])[0]
            np.testing.assert_array_equal(found, whole if kind == "forecaster" else whole[-1])


@each_model
@pytest.mark.sanitize
def test_threads_share_a_model(tmp_path, model):
    runtime = in_runtime(fitted("joint forecaster", model), tmp_path, threads=2)
    batches = [table(LENGTH * (1 + i % 3), i).to_numpy().reshape(-1, LENGTH, 2) for i in range(300)]
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(runtime.predict, batches))
    for x, y in zip(batches, found, strict=True):
        np.testing.assert_array_equal(y, runtime.predict(x))


def test_it_imports_little_and_starts_no_thread(tmp_path):
    paths = [tmp_path / kind for kind in ("joint forecaster", "imputer", "detector", "classifier")]
    for i, path in enumerate(paths):
        fitted(path.name, ("timesnet", "moderntcn")[i % 2]).save(path)
    paths += [ROOT / f"tests/estimators/format_1/{n}.safetensors" for n in (*SAVED, "forecaster")]
    result = run_python(f"""
import os, sys
import numpy
before, threads = set(sys.modules), os.listdir("/proc/self/task")
import tsfast
for path in {list(map(str, paths))}:
    model = tsfast.runtime.load(path)
    model.predict(**model.example(300))
new = {{name.split(".")[0] for name in set(sys.modules) - before}} - sys.stdlib_module_names
assert new <= {{"numpy", "safetensors", "tsfast"}}, new
assert os.listdir("/proc/self/task") == threads
""")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


@pytest.mark.parametrize(
    ("sabotage", "message"),
    [
        ("sys.modules['safetensors'] = None", "needs safetensors: pip install"),
        ("sys.modules['numpy'] = None", "needs numpy: pip install"),
        ("tsfast.native._is_built = lambda name: False", "extension was not built"),
        ("tsfast.native.import_module = no_library", "system's OpenMP library, libgomp1"),
    ],
)
def test_what_is_missing_is_named(sabotage, message):
    result = run_python(f"""
import sys, tsfast.native
def no_library(name):
    raise ImportError("libgomp.so.1: cannot open shared object file")
{sabotage}
tsfast.runtime.load("tests/estimators/format_1/imputer.safetensors")
""")
    assert message in result.stderr.splitlines()[-1]
