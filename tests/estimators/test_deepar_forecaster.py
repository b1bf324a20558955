import io
from functools import cache

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import tsfast
from tests.runtime.cases import in_runtime
from tsfast import evaluation
from tsfast.cli import main

HORIZON = 6


def as_panel(y, **columns):
    count, length = np.shape(y)
    keys = {
        "unique_id": np.repeat([f"s{i:03}" for i in range(count)], length),
        "ds": np.tile(pd.date_range("2020-01-01", periods=length, freq="MS"), count),
    }
    return pd.DataFrame(keys | {"y": np.ravel(y)} | columns)


def deepar(epochs=3, model_args=None, **options):
    arguments = {"hidden_size": 16, "num_layers": 1} | (model_args or {})
    settings = {"max_epochs": epochs, "batch_size": 32, "learning_rate": 1e-2, "random_state": 0}
    return tsfast.Forecaster("deepar", HORIZON, model_args=arguments, **settings | options)


def seasons(count=40, length=72, seed=0):
    noise = np.random.default_rng(seed).normal(0, 0.3, (count, length))
    return 10 + 2 * np.sin(np.arange(length) * np.pi / 6) + noise


@cache
def shops():
    """Counts whose level follows from the kind of shop, and that double on promotion."""
    random = np.random.default_rng(0)
    promo, kind = random.random((60, 48)) < 0.3, np.arange(60) % 2
    y = random.poisson(np.where(kind, 80, 0.3)[:, None] * (1 + promo)).astype(float)
    y[random.random(y.shape) < 0.05] = np.nan
    frame = as_panel(y, promo=promo.ravel(), kind=np.where(kind, "mall", "kiosk").repeat(48))
    return frame, deepar(4, future_covariates=["promo"], static_covariates=["kind"]).fit(frame)


def promoted(forecaster, history=None):
    return forecaster.future_frame(history).assign(promo=lambda rows: rows.index % 2)


@pytest.mark.pitfall(21)
def test_sparse_counts_beside_large_ones_with_gaps_and_covariates():
    _, forecaster = shops()
    assert forecaster.model_args_["likelihood"] == "negative-binomial"
    paths = forecaster.sample_paths(future=promoted(forecaster)).iloc[:, 2:].to_numpy()
    assert (paths == np.rint(abs(paths))).all()
    means = paths.reshape(30, 2, 3, 2, 200).mean((0, 2, 4))
    np.testing.assert_allclose(means, [[0.3, 0.6], [80, 160]], rtol=0.2, atol=0.1)


def test_new_series_are_forecast_from_their_covariates():
    _, forecaster = shops()
    new = as_panel([[np.nan]] * 3, promo=0, kind=["kiosk", "mall", "never seen"])
    medians = forecaster.predict(new, promoted(forecaster, new))["deepar"].to_numpy().reshape(3, -1)
    assert medians[0].max() <= 2 < 40 < medians[1].min() <= medians[1].max() < 250
    assert 0 <= medians[2].min() <= medians[2].max() < 250


def test_quantiles_and_totals_are_those_of_the_paths_whatever_the_batch():
    frame, forecaster = shops()
    future = promoted(forecaster)
    paths = forecaster.sample_paths(future=future).iloc[:, 2:].to_numpy().reshape(60, HORIZON, 200)
    bounds, quantiles = (
        forecaster.predict(None, future, 80),
        forecaster.predict_quantiles([0.1, 0.9], None, future),
    )
    np.testing.assert_array_equal(bounds.iloc[:, 3:], quantiles[["deepar-q0.1", "deepar-q0.9"]])
    np.testing.assert_array_equal(quantiles["deepar-q0.1"], np.sort(paths)[:, :, 19].ravel())
    totals = forecaster.predict_quantiles(0.9, None, future, span=(2, 4))
    np.testing.assert_array_equal(totals["deepar-q0.9"], np.sort(paths[:, 1:4].sum(1))[:, 180])
    assert set(totals["ds"]) == {pd.Timestamp("2024-04-01")}
    alone = forecaster.sample_paths(frame[frame["unique_id"] == "s007"], future)
    np.testing.assert_array_equal(alone.iloc[:, 2:], paths[7])


def test_the_file_and_the_runtime_give_the_same_paths(tmp_path):
    frame, forecaster = shops()
    future, runtime = promoted(forecaster), in_runtime(forecaster, tmp_path)
    table = forecaster.sample_paths(future=future)
    pd.testing.assert_frame_equal(
        tsfast.load(tmp_path / "model.safetensors").sample_paths(future=future), table
    )
    arrays = {
        name: column.to_numpy().reshape(60, -1)[:, -runtime.length :]
        for name, column in frame.items()
    }
    promo = np.concatenate([arrays["promo"], future["promo"].to_numpy().reshape(60, -1)], 1)
    x, given = (
        arrays["y"][:, :, None],
        {"covariates": {"promo": promo, "kind": arrays["kind"][:, 0]}},
    )
    found = runtime.sample_paths(x, arrays["ds"], **given)
    np.testing.assert_array_equal(found.reshape(200, -1).T, table.iloc[:, 2:])
    low, high = runtime.interval(x, 80, arrays["ds"], **given)
    expected = forecaster.predict(future=future, level=80).iloc[:, 2:].T
    np.testing.assert_array_equal(
        np.reshape([runtime.predict(x, arrays["ds"], **given), low, high], (3, -1)), expected
    )
    with pytest.raises(ValueError, match="reads the calendar"):
        runtime.predict(x, **given)
    with pytest.raises(ValueError, match=r"of counts, but x\[0, 0, 0\] is"):
        runtime.predict(np.nan_to_num(x) + 0.5, arrays["ds"], **given)
    with pytest.raises(ValueError, match="deepar cannot be exported"):
        forecaster.export(tmp_path / "model.onnx")


@pytest.mark.pitfall(23)
def test_a_random_walks_uncertainty_is_carried_forward():
    walks = 100 + np.random.default_rng(0).normal(size=(300, 80)).cumsum(1)
    table = deepar(5).cross_validation(as_panel(walks), n_windows=1, paths=True)
    paths, truth = evaluation.paths_and_truth(table)
    np.testing.assert_allclose(np.median(paths.std(2), 0), np.sqrt(np.arange(1, 7)), rtol=0.2)
    shuffled = np.random.default_rng(0).permuted(paths, axis=2)
    covered = [np.ptp(evaluation.coverage(p, truth, [0.1, 0.9], (1, 6))) for p in (paths, shuffled)]
    assert covered[1] < 0.65 < 0.72 < covered[0] < 0.88


def test_small_series_lose_little_beside_huge_and_empty_ones():
    y, scales = seasons(), np.append(np.full(5, 1e-6), np.geomspace(1, 1e9, 35))[:, None]
    mixed = np.concatenate([y * scales, np.zeros((1, 72)), np.full((1, 72), np.nan)])
    losses = []
    for values in (mixed[:5], mixed):
        paths, truth = evaluation.paths_and_truth(
            deepar().cross_validation(as_panel(values), 1, paths=True)
        )
        losses.append(evaluation.weighted_quantile_loss(paths[:5], truth[:5]))
    assert losses[1] < 2 * losses[0] < 0.1
    assert np.isfinite(paths).all()
    assert abs(paths[40]).max() < 1e-6


@pytest.mark.pitfall(21)
def test_what_is_no_count_is_named():
    frame, forecaster = shops()
    for value in (-1, 2.5):
        wrong = frame.assign(y=frame["y"].mask(frame.index == 48 * 3 + 47, value))
        with pytest.raises(ValueError, match=f"series s003 at 2023-12-01.* is {value}"):
            deepar(model_args={"likelihood": "negative-binomial"}, columns=["y"]).fit(wrong)
        with pytest.raises(ValueError, match=f"series 's003' holds {value}"):
            forecaster.predict(wrong, promoted(forecaster))


def test_wrong_requests_are_named():
    frame, forecaster = shops()
    future = promoted(forecaster)
    for call, message in [
        (lambda: deepar(jointly=True).fit(frame), "neither jointly"),
        (lambda: deepar(past_covariates=["promo"]).fit(frame), "nor past_covariates"),
        (lambda: deepar(model_args={"lags": [500]}).fit(frame), "lags must be"),
        (lambda: forecaster.predict_quantiles(90, None, future), "between 0 and 1"),
        (lambda: forecaster.predict_quantiles(0.5, None, future, (0, 3)), "from 1 to 6"),
        (lambda: tsfast.Forecaster().cross_validation(frame, paths=True), "draws no paths"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_the_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    as_panel(seasons(3)).to_csv("y.csv", index=False)

    def run(line):
        result = CliRunner().invoke(main, line.split())
        assert result.exit_code == 0, result.output
        return pd.read_csv(io.StringIO(result.stdout)), result.stderr

    fit = "y.csv --model deepar --horizon 6 --max-epochs 1 --set num_paths=20"
    assert run(f"forecast {fit} --paths --save m")[0].shape == (18, 22)
    totals, _ = run("forecast y.csv --load m --quantile 0.5 --span 1 6")
    np.testing.assert_allclose(totals["deepar-q0.5"], [67] * 3, rtol=0.2)
    table, log = run(f"backtest {fit} --windows 2 --calibration c.png")
    assert (list(table), "NRMSE" in log) == (["unique_id", "ds", "cutoff", "deepar", "y"], True)
    assert (tmp_path / "c.png").read_bytes().startswith(b"\x89PNG")
