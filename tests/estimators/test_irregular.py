import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone

import tsfast
from tests.cli.test_commands import run
from tsfast import IrregularClassifier, IrregularForecaster

START = pd.Timestamp("2024-03-30", tz="Europe/Berlin")
SMALL = {"model_args": {"hid_dim": 16}, "random_state": 0, "batch_size": 16, "learning_rate": 5e-3}


def visits(count, seed=0):
    """Each patient's `far` drifts for 48 hours at the rate that `pace` shows."""
    random, frames = np.random.default_rng(seed), []
    for i in range(count):
        size, rate = random.integers(30, 60), (-1) ** i * random.uniform(0.5, 1)
        hours, is_far = np.sort(random.uniform(0, 48, size)), random.random(size) < 0.6
        values = np.where(is_far, 1e9 + rate * hours / 24, rate) + random.normal(0, 0.02, size)
        times = (START + pd.to_timedelta(hours, "h")).round("s")
        columns = {"when": times, "what": np.where(is_far, "far", "pace"), "value": values}
        frames.append(
            pd.DataFrame({"patient": f"p{i}", **columns, "label": "up" if rate > 0 else "down"})
        )
    return pd.concat(frames, ignore_index=True)


@pytest.fixture(scope="module")
def forecaster():
    return IrregularForecaster(horizon="24h", max_epochs=3, **SMALL).fit(visits(60))


def test_forecasts_at_given_times_beat_the_last_value(forecaster):
    data, cutoff = visits(10, 1), START + pd.Timedelta("24h")
    past, future = data[data["when"] <= cutoff], data.query("when > @cutoff and what == 'far'")
    found = forecaster.predict(past, future.drop(columns="label"), cutoff=cutoff)
    assert list(found["ds"]) == list(future["when"])
    last = past[past["what"] == "far"].groupby("patient")["value"].last()[future["patient"]]
    ours, naive = (
        abs(guess.to_numpy() - future["value"]).mean() for guess in (found["hi_patch"], last)
    )
    assert ours < 0.5 * naive
    assert forecaster.validation_["MSE"] < forecaster.validation_["last value"]


def test_row_order_other_series_library_and_saving_have_no_say(forecaster, tmp_path):
    data = visits(4, 2)
    expected = forecaster.predict(data, steps=3)
    assert expected["ds"][2] == data.query("patient == 'p0'")["when"].max() + pd.Timedelta("24h")
    forecaster.save(tmp_path / "model")
    assert tsfast.load(tmp_path / "model").predict(data.sample(frac=1), steps=3).equals(expected)
    assert forecaster.predict(data.set_index("when"), steps=3).equals(expected)
    alone = forecaster.predict(pl.from_pandas(data[data["patient"] == "p3"]), steps=3)
    np.testing.assert_allclose(alone["hi_patch"], expected["hi_patch"][-6:], atol=1e-4, rtol=0)
    with pytest.raises(ValueError, match="holds a hi_patch"):
        tsfast.runtime.load(tmp_path / "model")


def test_one_series_on_numbered_times():
    times = np.random.default_rng(0).uniform(0, 500, 600)
    data = pd.DataFrame({"t": times, "sensor": 7, "y": np.sin(times / 5)})
    found = IrregularForecaster(horizon=4, max_epochs=1, **SMALL).fit(data).predict(data, steps=2)
    np.testing.assert_allclose(found["ds"], times.max() + np.array([2, 4]))
    assert found["hi_patch"].abs().max() < 2


def test_a_regular_table_is_the_case_where_all_is_observed():
    ramp = np.arange(206.0)
    found = tsfast.Forecaster("hi_patch", 6, input_size=12, max_epochs=3, **SMALL).fit(ramp[:200])
    np.testing.assert_allclose(found.predict()["hi_patch"], ramp[200:], atol=1)


def test_classes_from_a_column_or_by_id(tmp_path):
    data, new = visits(40), visits(20, 1)
    classifier = IrregularClassifier(max_epochs=2, **SMALL).fit(data)
    assert classifier.score(new) == 1
    labels = data.groupby("patient")["label"].first()
    clone(classifier).fit(data.drop(columns="label"), labels).save(tmp_path / "model")
    found = tsfast.load(tmp_path / "model").predict_proba(new.drop(columns="label"))
    np.testing.assert_array_equal(found, classifier.predict_proba(new))


def test_the_commands_on_a_file_as_a_spreadsheet_saves_it(tmp_path):
    data, file = visits(24), tmp_path / "visits.csv"
    minutes = (data["when"] - START) // pd.Timedelta("1min")
    data["when"] = [f"{m // 60:02}:{m % 60:02}" for m in minutes]
    data.rename(columns={"label": "course"}).to_csv(
        file, sep=";", decimal=",", index=False, encoding="utf-8-sig"
    )
    common = "--max-epochs", 1, "--set", "hid_dim=8", "--plot", tmp_path / "plot.png"
    roles = "--time-column", "when", "--variable-column", "what"
    result = run("irregular", "forecast", file, "--horizon", "12h", "--steps", 2, *roles, *common)
    assert result.exit_code == 0, result.output
    table = pd.read_csv(io.StringIO(result.stdout))
    assert len(table) == 24 * 2 * 2
    assert (table.query("variable == 'far'")["hi_patch"] - 1e9).abs().max() < 4
    data.drop(columns="label").to_csv(tmp_path / "new.csv", index=False)
    result = run(
        "irregular",
        "classify",
        tmp_path / "new.csv",
        "--train",
        file,
        "--label-column",
        "course",
        *common,
    )
    assert result.stdout.startswith("unique_id,class,p(down),p(up)\np0,"), result.output


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda f: f.assign(more=1), {}, "pass time_column and variable_column"),
        (
            lambda f: f.iloc[:, [1, 2, 3, 0]].set_axis(
                ["time", "variable", "value", "unit"], axis=1
            ),
            {},
            "pass id_column",
        ),
        (lambda f: f, {"horizon": 24}, "duration such as '24h'"),
        (lambda f: f, {"horizon": "1ms"}, "too few observations"),
        (lambda f: f, {"model": "dlinear"}, "needs regular series"),
        (lambda f: f.assign(value=np.inf), {}, "is inf"),
        (lambda f: f.assign(what=None), {}, "row 1 has a value but no variable"),
        (lambda f: f.assign(value=f["value"].mask(f["patient"] == "p1")), {}, "p1 has no value"),
    ],
)
def test_errors_name_the_cause(change, options, message):
    with pytest.raises(ValueError, match=message):
        IrregularForecaster(**{"horizon": "1h"} | options).fit(change(visits(3)))


def test_queries_that_cannot_be_answered_are_refused(forecaster):
    data = visits(2)
    query = data[-1:].drop(columns=["value", "label"])
    for column, value, message in [
        ("patient", "other", "has no history"),
        ("what", "other", "not seen in fitting"),
        ("when", START + pd.Timedelta("99h"), "not within 24h"),
        ("when", START.tz_localize(None), "fitted on dates with a time zone"),
        ("when", 3.5, "the times are numbers"),
    ]:
        with pytest.raises(ValueError, match=message):
            forecaster.predict(data, query.assign(**{column: value}))
    with pytest.raises(ValueError, match="the times are numbers"):
        forecaster.predict(data, cutoff=24)
