import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import tsfast
from tests.models.sizes import ordinary
from tsfast import Forecaster

SMALL = {"timesnet": {"d_model": 8, "d_ff": 8, "num_kernels": 2, "e_layers": 1}, "moderntcn": {}}
SMALL |= {
    name: {"d_model": 16, "d_ff": 16, "e_layers": 1}
    for name in ("patchtst", "timemixer", "unitst", "itransformer", "olinear", "card")
}
SMALL["card"] |= {"d_model": 8, "dp_rank": 2}
SMALL["moment"] = {"d_model": 16, "d_ff": 16, "e_layers": 1, "d_kv": 4}
SMALL["rad"] = {"d_model": 8, "e_layers": 1, "num_samples": 8, "sampling_steps": 5}
SMALL["mtgnn"] = {"layers": 1, "conv_channels": 4, "residual_channels": 4}
SMALL["timemixerpp"] = {"d_model": 4, "d_ff": 4, "num_kernels": 2, "top_k": 1, "dropout": 0.0}


def signal(rows):
    steps = np.arange(rows)
    daily = {"load": 500 + 40 * np.sin(steps * np.pi / 12), "far": 1e9 + np.cos(steps * np.pi / 6)}
    times = pd.date_range("2024-01-01", periods=rows, freq="h")
    return pd.DataFrame({"date": times, **daily, "flat": 7.0})


def panel(count=30, seed=0):
    """Monthly series of unequal lengths and levels, with gaps and absent rows."""
    random, frames = np.random.default_rng(seed), []
    for i in range(count):
        times = pd.date_range(end="2023-12-01", periods=60 + 2 * i, freq="MS")
        y = 10.0 ** (i % 4) * (
            5 + np.sin(times.month * np.pi / 6) + random.normal(0, 0.2, len(times))
        )
        frame = pd.DataFrame({"shop": f"s{i}", "month": times, "y": y})
        frames.append(
            frame.mask((frame.index == 9)[:, None] & (frame.columns == "y")).drop(index=20)
        )
    return pd.concat(frames, ignore_index=True)


def forecaster(model="moderntcn", **options):
    settings = {"max_epochs": 6, "learning_rate": 1e-2, "batch_size": 32, "random_state": 0}
    return Forecaster(model, 12, model_args=SMALL.get(model), **settings).set_params(**options)


@pytest.fixture(scope="module", params=ordinary("forecast"))
def fitted(request):
    return forecaster(request.param).fit(signal(600))


def assert_continues(forecast, rows):
    truth = signal(rows + 12)[rows:]
    wide = forecast.pivot(index="ds", columns="unique_id", values=forecast.columns[2])
    assert list(wide.index) == list(truth["date"])
    np.testing.assert_allclose(wide["load"], truth["load"], atol=10, rtol=0)
    np.testing.assert_allclose(wide["far"], truth["far"], atol=0.3, rtol=0)
    np.testing.assert_allclose(wide["flat"], 7, rtol=1e-6)


@pytest.mark.pitfall(11)
def test_forecasts_the_dated_future_in_the_datas_units(fitted):
    assert list(fitted.predict().columns) == ["unique_id", "ds", fitted.model]
    assert_continues(fitted.predict(), 600)


def test_forecasts_from_new_history_with_columns_in_any_order(fitted):
    history = signal(707)
    assert_continues(fitted.predict(history[history.columns[::-1]]), 707)


def test_columns_can_be_forecast_jointly():
    joint = forecaster(jointly=True).fit(signal(600))
    assert joint.model_.enc_in == 3
    assert_continues(joint.predict(), 600)


def test_it_loads_whole_without_its_data(fitted, tmp_path):
    fitted.save(tmp_path / "m")
    loaded = tsfast.load(tmp_path / "m")
    assert (loaded.get_params(), loaded.validation_) == (fitted.get_params(), fitted.validation_)
    for history in (None, signal(50)):
        pd.testing.assert_frame_equal(
            *(f.predict(history, level=80) for f in (loaded, fitted)), check_exact=True
        )


def test_intervals_are_ordered_and_cover_on_a_ragged_panel(caplog):
    result = forecaster().cross_validation(panel(60), n_windows=2, level=[80, 95])
    names = [f"moderntcn{end}" for end in ("-lo-95", "-lo-80", "", "-hi-80", "-hi-95")]
    assert set(result.columns) == {"unique_id", "ds", "cutoff", "y", *names}
    assert (np.diff(result[names]) > 0).all()
    assert result["y"].between(result[names[1]], result[names[3]]).mean() == pytest.approx(
        0.8, abs=0.05
    )
    assert result["y"].between(result[names[0]], result[names[4]]).mean() == pytest.approx(
        0.95, abs=0.03
    )
    assert list(result["cutoff"].unique()) == list(pd.to_datetime(["2021-12-01", "2022-12-01"]))
    assert (
        len(
            result.merge(
                panel(60), left_on=["unique_id", "ds", "y"], right_on=["shop", "month", "y"]
            )
        )
        == 1440
    )
    assert "for seasonal naive with a season of 12" in caplog.text


@pytest.mark.parametrize("refit", [False, True])
def test_a_backtest_never_sees_past_its_cutoff(refit):
    data, own = signal(200), forecaster(max_epochs=1)
    changed = data.assign(load=data["load"].where(data.index < 200 - 12, 1e6))
    first, second = (
        own.cross_validation(d, 2, 5, refit, level=80).drop(columns="y") for d in (data, changed)
    )
    pd.testing.assert_frame_equal(first, second, check_exact=True)


def test_new_short_and_empty_series_in_a_history():
    own = forecaster(max_epochs=1).fit(panel())
    months = pd.date_range("2030-01-01", periods=3, freq="MS")
    history = pd.DataFrame(
        {"shop": list("aaabbb"), "month": [*months, *months], "y": [5, 5, 5, *[np.nan] * 3]}
    )
    forecast = own.predict(history).groupby("unique_id").first()
    assert forecast["moderntcn"].tolist() == pytest.approx([5, np.nan], nan_ok=True)
    assert set(forecast["ds"]) == {pd.Timestamp("2030-04-01")}


def with_covariates():
    random, frames = np.random.default_rng(0), []
    for i in range(16):
        promo, lead = random.random(212) < 0.2, random.normal(size=215)
        kind, days = "ab"[i % 2], pd.date_range("2024-01-01", periods=212)
        y = 20 + promo * (8 if kind == "a" else -8) + 2 * lead[:-3] + random.normal(0, 0.2, 212)
        frames.append(
            pd.DataFrame(
                {"unique_id": i, "ds": days, "y": y, "promo": promo, "lead": lead[3:], "kind": kind}
            )
        )
    return pd.concat(frames, ignore_index=True)


def test_each_kind_of_covariate_lowers_the_error(tmp_path):
    data, errors, given = (
        with_covariates(),
        [],
        {"columns": ["y"], "horizon": 3, "input_size": 16, "max_epochs": 10},
    )
    for kind, name in [("future", "promo"), ("static", "kind"), ("past", "lead")]:
        given[f"{kind}_covariates"] = [name]
        result = forecaster(**given).cross_validation(data, 6)
        errors.append((result["y"] - result["moderntcn"]).abs().mean())
    assert errors[0] * 0.8 > errors[1] > errors[2] / 0.8

    last = data["ds"] > data["ds"].max() - pd.Timedelta(days=3)
    forecaster(**given).fit(data[~last]).save(tmp_path / "m")
    own = tsfast.load(tmp_path / "m")
    with pytest.raises(ValueError, match=r"future lacks 'promo'.*future_frame"):
        own.predict()
    with pytest.raises(ValueError, match="future has no 'promo' for 0"):
        own.predict(future=own.future_frame())
    forecast = own.predict(future=data[last][::-1])
    assert np.abs(forecast["moderntcn"].to_numpy() - data["y"][last]).mean() < errors[1]


def test_polars_in_and_out():
    data = signal(100).assign(date=lambda frame: frame["date"].dt.tz_localize("Europe/Berlin"))
    found, expected = (
        forecaster(max_epochs=1).fit(d).predict(level=80) for d in (pl.from_pandas(data), data)
    )
    assert found.equals(pl.from_pandas(expected))


def test_a_seed_repeats_the_fit_and_leaves_the_generator_alone():
    first, state = forecaster(max_epochs=1), torch.get_rng_state()
    forecasts = [f.fit(np.sin(np.arange(60))).predict() for f in (first, clone(first))]
    pd.testing.assert_frame_equal(*forecasts, check_exact=True)
    assert list(forecasts[0]["ds"]) == list(range(60, 72))
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("model", ordinary("forecast"))
def test_the_shortest_data_that_the_error_asks_for_is_enough(model):
    with pytest.raises(ValueError, match=r"has 27 rows.*needs at least 28"):
        forecaster(model).fit(signal(27))
    assert forecaster(model, max_epochs=1).fit(signal(28)).predict(level=95).notna().all(axis=None)


@pytest.mark.pitfall(8)
def test_a_models_size_is_shown_and_one_too_large_is_refused_unbuilt(caplog, monkeypatch):
    monkeypatch.setattr("tsfast.data.limits.total_memory", lambda: 16 << 30)
    with pytest.raises(MemoryError, match=r"training 1,199,\d+,\d+ parameters"):
        Forecaster("timesnet", model_args={"d_model": 512, "d_ff": 2048}).fit(signal(200))
    own = Forecaster("timesnet", max_epochs=1, batch_size=2).fit(signal(200))
    assert f"with {sum(p.numel() for p in own.model_.parameters()):,} parameters" in caplog.text


@pytest.mark.pitfall(16)
@pytest.mark.filterwarnings("error")
def test_the_chosen_context_lets_the_newest_step_reach_the_patches():
    patches = {"patch_size": 4, "patch_stride": 4}
    own = forecaster(horizon=25, season_length=1, max_epochs=1, model_args=patches).fit(signal(198))
    assert own.input_size_ == 48


def test_a_model_that_loses_to_seasonal_naive_says_so(caplog):
    own = forecaster(max_epochs=1, learning_rate=1e-9).fit(signal(300))
    assert own.validation_["MASE"] > own.validation_["seasonal naive"]
    assert "not worth using" in caplog.text


def test_the_season_of_undated_data_is_found():
    noise = np.random.default_rng(0).normal(size=400)
    for values, season in [(np.tile(noise[:17], 20) + 0.1 * noise[:340], 17), (noise.cumsum(), 1)]:
        assert forecaster(max_epochs=1).fit(values).season_length_ == season


def test_the_plot_shows_the_forecast_and_its_intervals(fitted):
    axis, forecast = fitted.plot().axes[0], fitted.predict()[fitted.model][:12]
    assert (axis.get_title("left"), len(axis.collections)) == ("load", 2)
    np.testing.assert_array_equal(axis.lines[1].get_ydata(), forecast)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"history": signal(200).drop(columns="flat")}, "names 'flat'"),
        ({"history": signal(600)[::2]}, "step is 2h, but the model's is h"),
        ({"history": signal(99).replace(7.0, np.inf)}, "'flat' at 2024-01-01 00:00:00 is inf"),
        ({"level": 0.8}, "percentages"),
    ],
)
@pytest.mark.pitfall(3)
def test_what_does_not_suit_a_fitted_model_is_refused(fitted, arguments, message):
    with pytest.raises(ValueError, match=message):
        fitted.predict(**arguments)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"model": "arima"}, ValueError, "unknown model"),
        ({"horizon": 0}, ValueError, "horizon must be"),
        ({"input_size": -1}, ValueError, "input_size must be"),
        ({"learning_rate": 0}, ValueError, "learning_rate must be"),
        ({"model_args": {"seq_len": 5}}, ValueError, "must not set seq_len"),
        ({"model_args": {"width": 5}}, ValueError, "arguments are wrong.*width"),
        ({"static_covariates": ["load"]}, ValueError, "changes within a series"),
        ({"model_args": {"dims": [300_000]}}, MemoryError, "parameters would take"),
        ({"batch_size": 10**9}, MemoryError, "lower batch_size"),
    ],
)
def test_bad_settings_are_refused_and_leave_it_unfitted(options, error, message):
    with pytest.raises(error, match=message):
        (own := forecaster(**options)).fit(signal(100))
    with pytest.raises(NotFittedError):
        own.predict()
