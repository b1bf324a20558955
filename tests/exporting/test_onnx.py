"""Exported graphs in ONNX Runtime, against the estimators and the authors' outputs."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from click.testing import CliRunner

import tsfast
from tests.models import test_moderntcn, test_timesnet
from tests.models.test_contract import ON_WINDOWS, SMALL, windows
from tests.runtime.cases import (
    HORIZON,
    LENGTH,
    assert_alike,
    fitted,
    gappy_windows,
    shop_windows,
    shops,
)
from tests.runtime.test_estimators import as_table
from tests.series import noisy_waves
from tests.support import Golden, assert_close
from tsfast.cli import main
from tsfast.exporting import graphs


class Exported:
    def __init__(self, path):
        self.session = onnxruntime.InferenceSession(path)
        self.about = json.loads(self.session.get_modelmeta().custom_metadata_map["tsfast"])

    def __call__(self, x, **more):
        feed = {name: np.asarray(value) for name, value in {"x": x, **more}.items()}
        return self.session.run(None, feed)[0]


def exported(model, folder, **options):
    path = folder / "model.onnx"
    model.export(path, **options) if hasattr(model, "export") else tsfast.export(
        model, path, **options
    )
    return Exported(path)


@pytest.mark.pitfall(5)
def test_trained_timesnet_finds_each_windows_periods_with_standard_operators(tmp_path):
    golden = Golden.load("timesnet/etth1_trained")
    graph = exported(test_timesnet.from_golden(golden, periods="batch"), tmp_path, calendar=True)
    found = graph(golden.tensors["input.x_enc"], marks=golden.tensors["input.x_mark_enc"])
    assert_close(torch.from_numpy(found), golden.tensors["output_per_sample"])
    model = onnx.load(tmp_path / "model.onnx")
    assert ([each.domain for each in model.opset_import], list(model.functions)) == ([""], [])
    assert model.graph.input[0].type.tensor_type.shape.dim[0].dim_param == "batch"
    assert tsfast.__path__[0].encode() not in model.SerializeToString()


@pytest.mark.parametrize("name", ON_WINDOWS)
@torch.no_grad()
@pytest.mark.core_models
def test_every_model_is_exported_or_refused_by_name(tmp_path, name):
    entry = tsfast.models.get(name)
    model, x = SMALL[name](entry.tasks[0]), windows(2, 3, 5, 8, 12, 24)
    if entry.onnx_obstacle:
        with pytest.raises(ValueError, match=f"{name} cannot be exported"):
            exported(model, tmp_path, calendar=False)
        return
    graph, expected = exported(model, tmp_path, calendar=False), model(x)
    assert_close(torch.from_numpy(graph(x)), expected)
    x[0, 1] = torch.nan
    assert_close(torch.from_numpy(graph(x)[1:]), expected[1:])


@pytest.mark.parametrize("name", ["long_term_decomposition", "classification_multistage"])
def test_golden_moderntcn(tmp_path, name):
    golden = Golden.load(f"moderntcn/{name}")
    x, model = golden.tensors["input.x"], test_moderntcn.from_golden(golden)
    mask = {"mask": torch.ones(x.shape[:2])} if model.task == "classify" else {}
    assert_close(torch.from_numpy(exported(model, tmp_path)(x, **mask)), golden.tensors["output"])


@pytest.mark.parametrize(
    ("kind", "model"), [("forecaster", "timesnet"), ("joint forecaster", "moderntcn")]
)
def test_forecasts_in_the_datas_units_with_gaps(tmp_path, kind, model):
    estimator, x = fitted(kind, model), gappy_windows()
    expected = np.array([estimator.predict(as_table(window))[model] for window in x])
    graph = exported(estimator, tmp_path)
    assert_alike(graph(x), expected.reshape(len(x), 2, HORIZON).mT)
    assert graph.about == {"model": model, "task": "forecast", "columns": ["far", "small"]}


def test_covariates_and_series_go_by_their_places(tmp_path):
    estimator, (history, future, arguments) = fitted("covariates", "moderntcn"), shop_windows()
    graph, given = exported(estimator, tmp_path), arguments["covariates"]
    feed = {"past.heat": given["heat"], "future.price": given["price"], "series": [0, 1, -1]}
    for name in ("future.weather", "static.region"):
        feed[name] = np.vectorize(graph.about[name].index)(given[name.split(".")[1]])
    expected = estimator.predict(history, future)["moderntcn"].to_numpy().reshape(3, HORIZON, 1)
    assert_alike(graph(arguments["x"], **feed), expected)


def test_imputation(tmp_path):
    imputer, x = fitted("imputer", "timesnet"), gappy_windows()
    found = exported(imputer, tmp_path)(x)
    assert_alike(found, [imputer.transform(as_table(window)) for window in x])
    np.testing.assert_array_equal(found[~np.isnan(x)], x[~np.isnan(x)])


def test_anomaly_scores_of_known_and_new_series(tmp_path):
    detector = fitted("panel detector", "moderntcn")
    frame = shops(LENGTH, seed=1).replace({"unique_id": {"c": "new"}})
    frame.loc[3, "y"] = np.nan
    graph = exported(detector, tmp_path)
    found = graph(frame["y"].to_numpy().reshape(3, LENGTH, 1), series=[0, 1, -1])
    np.testing.assert_allclose(found.ravel(), detector.detect(frame)["score"], rtol=2e-3, atol=1e-4)
    assert graph.about["threshold"] == detector.threshold_


def test_the_command_exports_a_saved_classifier_in_float32(tmp_path):
    classifier, path = fitted("classifier", "timesnet"), tmp_path / "model.safetensors"
    classifier.save(path)
    result = CliRunner().invoke(main, ["export", str(path), "--dtype", "float32"])
    assert (result.exit_code, result.output) == (0, f"wrote {tmp_path / 'model.onnx'}\n")
    graph, x = Exported(tmp_path / "model.onnx"), 100 + torch.randn(4, LENGTH, 2).numpy()
    np.testing.assert_allclose(graph(x), classifier.predict_proba(x), atol=1e-5)
    assert graph.about["classes"] == ["low", "mid", "top"]
    result = CliRunner().invoke(main, ["export", str(path), "--output", str(path)])
    assert "would overwrite the input file" in result.output


def test_a_forest_is_refused_by_name(tmp_path):
    with pytest.raises(ValueError, match="TimeSeriesForest cannot be exported"):
        exported(tsfast.TimeSeriesForest(2).fit(*noisy_waves(9, 8)), tmp_path)


def test_a_wrong_graph_does_not_replace_the_old_file(tmp_path, monkeypatch):
    monkeypatch.setattr(graphs, "interpolated", lambda x: graphs.filled_with(x, 0))
    (tmp_path / "model.onnx").write_text("old")
    with pytest.raises(RuntimeError, match="disagrees with the model"):
        exported(fitted("forecaster", "moderntcn"), tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
