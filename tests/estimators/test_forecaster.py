import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from tsfast import Forecaster

SMALL = {"d_model": 8, "d_ff": 8, "num_kernels": 2, "e_layers": 1}


def signal(rows):
    steps = np.arange(rows)
    daily = {"load": 500 + 40 * np.sin(steps * np.pi / 12), "far": 1e9 + np.cos(steps * np.pi / 6)}
    return pd.DataFrame({"date": pd.date_range("2024-01-01", periods=rows, freq="h"), **daily})


def forecaster(**options):
    return Forecaster(horizon=12, max_epochs=3, model_args=SMALL, random_state=0).set_params(
        **options
    )


@pytest.fixture(scope="module")
def fitted():
    return forecaster(learning_rate=1e-2).fit(signal(600).assign(flat=7.0))


def assert_continues(forecast, rows):
    truth = signal(rows + 12)[rows:]
    assert list(forecast.columns) == ["unique_id", "ds", "timesnet"]
    wide = forecast.pivot(index="ds", columns="unique_id", values="timesnet")
    assert list(wide.index) == list(truth["date"])
    np.testing.assert_allclose(wide["load"], truth["load"], atol=8, rtol=0)
    np.testing.assert_allclose(wide["far"], truth["far"], atol=0.2, rtol=0)
    np.testing.assert_allclose(wide["flat"], 7)


def test_forecasts_the_dated_future_in_the_datas_units(fitted):
    assert_continues(fitted.predict(), 600)


def test_forecasts_from_new_history_with_columns_in_any_order(fitted):
    history = signal(707).assign(flat=7.0)
    assert_continues(fitted.predict(history[history.columns[::-1]]), 707)


def test_a_seed_repeats_the_fit_and_leaves_the_generator_alone():
    first, state = forecaster(max_epochs=1), torch.get_rng_state()
    forecasts = [f.fit(np.sin(np.arange(60))).predict() for f in (first, clone(first))]
    pd.testing.assert_frame_equal(*forecasts, check_exact=True)
    assert list(forecasts[0]["ds"]) == list(range(60, 72))
    assert torch.equal(torch.get_rng_state(), state)


def test_the_shortest_data_that_the_error_asks_for_is_enough():
    with pytest.raises(ValueError, match=r"has 27 rows.*needs at least 28"):
        forecaster().fit(signal(27))
    assert forecaster(max_epochs=1).fit(signal(28)).predict()["timesnet"].notna().all()


def test_moderntcn_reads_the_newest_point_and_forecasts():
    options = {"learning_rate": 3e-3, "model_args": {"dims": [8], "patch_size": 4, "dropout": 0.0}}
    fitted = forecaster(model="moderntcn", **options).fit(signal(607).assign(flat=7.0))
    assert fitted.input_size_ % 4 == 0
    assert_continues(fitted.predict().rename(columns={"moderntcn": "timesnet"}), 607)


def test_pickles(fitted):
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fitted)).predict(), fitted.predict())


def test_the_plot_shows_the_forecast(fitted):
    axis, forecast = fitted.plot().axes[0], fitted.predict()["timesnet"][:12]
    assert axis.get_title("left") == "load"
    np.testing.assert_array_equal(axis.lines[1].get_ydata()[1:], forecast)


@pytest.mark.parametrize(
    ("history", "message"),
    [
        (signal(200), "fitted on series"),
        (signal(50).assign(flat=7.0), "reads the last 96 rows"),
        (signal(600).assign(flat=7.0)[::2], "frequency is 2h, but the model's is h"),
    ],
)
def test_history_that_does_not_fit_is_refused(fitted, history, message):
    with pytest.raises(ValueError, match=message):
        fitted.predict(history)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "arima"}, "unknown model"),
        ({"horizon": 0}, "horizon must be"),
        ({"input_size": -1}, "input_size must be"),
        ({"learning_rate": 0}, "learning_rate must be"),
        ({"model_args": {"seq_len": 5}}, "must not set seq_len"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        forecaster(**options).fit(signal(100))


def test_predicting_before_fitting():
    with pytest.raises(NotFittedError):
        forecaster().predict()
