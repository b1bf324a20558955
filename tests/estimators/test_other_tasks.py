"""The Imputer, the Classifier and the AnomalyDetector."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import tsfast
from tests.estimators.test_forecaster import SMALL, panel
from tests.folders import shared
from tests.models.sizes import ordinary
from tsfast import AnomalyDetector, Classifier, Imputer
from tsfast.data.gaps import RULES


def each_model(task):
    return pytest.mark.parametrize("model", [n for n in ordinary(task) if n not in RULES])


def small(Estimator, model="moderntcn", **options):
    return Estimator(model, max_epochs=4, model_args=SMALL.get(model), random_state=0).set_params(
        **options
    )


def reloaded(estimator, folder):
    estimator.save(folder / "m")
    return tsfast.load(folder / "m")


def waves(rows, seed=0):
    noise, angle = (
        np.random.default_rng(seed).normal(0, 0.03, (2, rows)),
        np.arange(rows) * np.pi / 8,
    )
    times = pd.date_range("2024-01-01", periods=rows, freq="h", name="time")
    return pd.DataFrame(
        {"far": 1e9 + np.sin(angle) + noise[0], "b": np.cos(angle) + noise[1]}, times
    )


@each_model("impute")
@pytest.mark.pitfall(13)
@pytest.mark.core_models
def test_gaps_are_filled_better_than_by_lines_and_nothing_else_changes(model, tmp_path):
    truth = waves(1500).assign(note="x", count=3)
    gappy = truth.copy()
    gappy.iloc[np.arange(1500) % 100 < 9, 0] = gappy.iloc[np.arange(1500) % 37 == 5, 1] = np.nan
    shuffled, imputer = gappy.sample(frac=1, random_state=0), small(Imputer, model, max_epochs=6)
    filled = imputer.fit_transform(shuffled)
    pd.testing.assert_frame_equal(filled.where(shuffled.notna()), shuffled, check_exact=True)
    lines = gappy["far"].interpolate(limit_direction="both")
    assert (filled["far"] - truth["far"]).abs().mean(skipna=False) < 0.5 * (
        lines - truth["far"]
    ).abs().mean()
    assert imputer.validation_["MAE"] < imputer.validation_["linear interpolation"]
    pd.testing.assert_frame_equal(
        reloaded(imputer, tmp_path).transform(shuffled), filled, check_exact=True
    )
    assert len(imputer.plot(gappy).axes) == 2


@pytest.mark.filterwarnings("error")
def test_a_gap_bends_as_another_channel_does():
    random = np.random.default_rng(0)
    walk = random.normal(size=1000).cumsum()
    truth = pd.DataFrame({"a": walk, "b": 5 - 2 * walk + random.normal(0, 0.05, 1000)})
    gappy = truth.assign(b=truth["b"].mask(np.arange(1000) % 50 > 44))
    filled = small(Imputer, learning_rate=1e-2).fit_transform(gappy)
    errors = [(guess - truth)["b"].abs().mean() for guess in (filled, gappy.interpolate())]
    assert errors[0] < 0.4 * errors[1]


@pytest.mark.parametrize("rows", [1, 5, 97, 1001])
def test_any_length_long_gaps_and_empty_channels(rows):
    imputer = small(Imputer, max_epochs=1).fit(waves(300).to_numpy())
    x = waves(rows).to_numpy(copy=True)
    x[rows // 4 : rows // 2, 0] = x[:, 1] = np.nan
    filled = imputer.transform(x)
    assert filled.shape == x.shape
    assert np.isnan(x).any()
    assert (abs(filled - [1e9, 0]) < 3).all()


def test_panels_series_files_and_polars(tmp_path):
    data = panel(8)
    imputer = small(Imputer, max_epochs=1).fit(data)
    filled = imputer.transform(data)
    assert (filled["y"] / data["y"].ffill()).between(0.5, 2).all()
    assert imputer.transform(pl.from_pandas(data)).equals(pl.from_pandas(filled))
    data.to_csv(tmp_path / "d.csv", index=False)
    assert imputer.transform(tmp_path / "d.csv")["y"].count() == len(data) + 8
    column = waves(99)["b"].astype(np.float32).mask(lambda values: values > 0.9)
    assert small(Imputer, max_epochs=1).fit_transform(column).dropna().dtypes == np.float32


@each_model("detect")
@pytest.mark.core_models
def test_anomalies_stand_out_and_false_alarms_are_as_asked(model, tmp_path):
    detector = small(AnomalyDetector, model, false_alarm_rate=0.02).fit(waves(2000))
    new = waves(2000, seed=1)
    assert detector.detect(new)["anomaly"].mean() == pytest.approx(0.02, abs=0.02)
    new.iloc[500, 0] += 1.5
    new.iloc[900:908, 1] = 0
    new.iloc[1200] = np.nan
    result = detector.detect(new)
    assert list(result["time"]) == list(new.index)
    assert result["anomaly"][[500, 903]].all()
    assert result["score"].isna().to_numpy().nonzero()[0].tolist() == [1200]
    pd.testing.assert_frame_equal(reloaded(detector, tmp_path).detect(new), result)
    assert len(detector.plot(new).axes) == 3


def test_an_unheard_of_level_stays_flagged_but_a_trend_does_not():
    data = waves(2000).assign(far=lambda frame: frame["far"] + np.arange(2000) / 200)
    data.iloc[1600:, 1] += 3
    flags = small(AnomalyDetector).fit(data[:1000]).detect(data)["anomaly"]
    assert flags[1000:1500].mean() < 0.05 < 0.95 < flags[1700:].mean()


@pytest.mark.pitfall(20)
def test_no_row_is_judged_by_a_threshold_that_it_helped_to_set():
    data = waves(500)
    data.iloc[480, 1] += 50
    result = small(AnomalyDetector, max_epochs=1).fit(data).detect(data)
    assert result["anomaly"][480]
    assert result["threshold"][450:].max() <= result["score"][400:450].max()
    assert result["threshold"][400:450].min() == result["score"][480]


def gestures(count, seed):
    """The class shows in channel 1 only, on top of 1e9."""
    random, samples = np.random.default_rng(seed), []
    for i in range(count):
        series = random.normal(0, 0.3, (random.integers(25, 40), 3))
        series[:, 1] += 1e9 + np.linspace(-1, 1, len(series)) * (-1) ** i
        series[random.random(series.shape) < 0.1] = np.nan
        samples.append(series)
    return samples, np.array(["up", "down"] * (count // 2))


@each_model("classify")
def test_string_labels_channels_gaps_and_unequal_lengths(model, tmp_path):
    classifier, (new, truth) = small(Classifier, model).fit(*gestures(80, 0)), gestures(60, 1)
    probabilities = classifier.predict_proba(new)
    assert classifier.score(new, truth) > 0.95
    np.testing.assert_allclose(probabilities.sum(1), 1)
    np.testing.assert_allclose(classifier.predict_proba(new[:1]), probabilities[:1], atol=1e-5)
    np.testing.assert_array_equal(reloaded(classifier, tmp_path).predict_proba(new), probabilities)
    assert "right" in classifier.plot().get_suptitle()


def test_channels_can_be_chosen_and_scikit_learn_can_drive_it():
    x, y = gestures(80, 0)
    with_signal, without = (
        cross_val_score(small(Classifier, columns=c), x, y, cv=2).mean() for c in ([1], [0, 2])
    )
    assert with_signal > 0.95 > 0.7 > without


def test_labels_come_from_a_file():
    train, test = (
        shared(f"data/classification/uea/JapaneseVowels/JapaneseVowels_{part}.ts")
        for part in ("TRAIN", "TEST")
    )
    truth = tsfast.read(test).groupby("unique_id")["label"].first()
    assert Classifier(max_epochs=8, random_state=0).fit(train).score(test, truth) > 0.9


@pytest.mark.parametrize(
    ("estimator", "data", "message"),
    [
        (Imputer(), [waves(15)], "has 15 rows, but 16 are needed"),
        (Imputer(), [waves(99).assign(b=np.nan)], "'b' has no value at all"),
        (AnomalyDetector(false_alarm_rate=5), [waves(99)], "between 0 and 1"),
        (
            AnomalyDetector(),
            [
                waves(99)
                .iloc[np.random.default_rng(0).random(99) < 0.5]
                .shift(freq="h")
                .pipe(
                    lambda f: f.set_axis(
                        f.index + pd.to_timedelta(np.arange(len(f)) ** 2 % 53, "min")
                    )
                )
            ],
            "no regular step",
        ),
        (Classifier(), [np.zeros((4, 9))], "no labels"),
        (Classifier(), [np.zeros((2, 9)), [0, 1]], "two series"),
        (Classifier(), [np.zeros((4, 9)), [0, 1]], "4 series, but y has 2"),
    ],
)
def test_errors_name_the_cause(estimator, data, message):
    with pytest.raises(ValueError, match=message):
        clone(estimator).fit(*data)
