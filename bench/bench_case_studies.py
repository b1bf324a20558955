"""Hi-Patch, MOMENT, Time-LLM and RAD on real data, each beside a simple baseline."""

import time

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

import tsfast
from bench.case_studies import etth1, pretraining_sets, stays
from bench.imputation_cases import hidden_cells
from tests.folders import shared

DAY = pd.Timedelta("24h")


@pytest.fixture
def study(tabulate):
    """`compute` gives the model's figures and the baseline's."""

    def record(model, task, measures, baseline, compute):
        def row():
            start = time.perf_counter()
            ours, theirs = (" / ".join(f"{v:.3f}" for v in np.ravel(each)) for each in compute())
            seconds = f"{time.perf_counter() - start:.0f} s"
            cells = {"Model": model, "Task": task, "Measures": measures, "Result": ours}
            return cells | {"Baseline": f"{theirs}, {baseline}", "Time": seconds}

        tabulate("case-studies", row)

    return record


def sizes(errors):
    return np.square(errors).mean(), abs(errors).mean()


@pytest.mark.parametrize("from_last_value", [True, False])
def test_hi_patch_forecasts(study, from_last_value):
    def compute():
        rows = stays().drop(columns="label")
        training, test = rows[rows["unique_id"] < 400], rows[rows["unique_id"] >= 400]
        past = test[test["ds"] <= DAY]
        future = tsfast.read_events(
            test[(test["ds"] > DAY) & test["unique_id"].isin(past["unique_id"])]
        )
        model = tsfast.IrregularForecaster(
            horizon=DAY, from_last_value=from_last_value, random_state=0
        )
        found = model.fit(training).predict(past, future, cutoff=DAY)["hi_patch"]
        means, scales = (
            future["variable"].map(dict(zip(model.variables_, each, strict=True)))
            for each in (model.scaler_.mean, model.scaler_.scale)
        )
        keys = ["unique_id", "variable"]
        last = future.join(past.groupby(keys)["y"].last().rename("last"), keys)["last"].fillna(
            means
        )
        errors = (((guess - future["y"]) / scales).clip(-10, 10) for guess in (found, last))
        return [
            np.mean([sizes(own) for _, own in e.groupby(future["variable"])], 0) for e in errors
        ]

    name = "`hi_patch`" + ", alone" * (not from_last_value)
    study(name, "PhysioNet: the second day", "MSE / MAE", "last value", compute)


def test_hi_patch_classifies(study):
    def compute():
        rows = stays(descriptors=True)
        labels = rows.groupby("unique_id")["label"].first()
        last = rows.groupby(["unique_id", "variable"])["y"].last().unstack()
        scores = []
        for seen, unseen in StratifiedKFold(4, shuffle=True, random_state=0).split(last, labels):
            training, test = (rows[rows["unique_id"].isin(part)] for part in (seen, unseen))
            ours = tsfast.IrregularClassifier(random_state=0).fit(training).predict_proba(test)
            x = ((last - last.iloc[seen].mean()) / last.iloc[seen].std()).fillna(0).clip(-5, 5)
            linear = LogisticRegressionCV(scoring="roc_auc").fit(x.iloc[seen], labels[seen])
            guesses = ours, linear.predict_proba(x.iloc[unseen])
            scores.append([roc_auc_score(labels[unseen], each[:, 1]) for each in guesses])
        return np.mean(scores, 0)

    baseline = "logistic regression on last values"
    study("`hi_patch`", "PhysioNet: death in hospital", "AUROC", baseline, compute)


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    path = tmp_path_factory.mktemp("moment") / "moment.safetensors"
    tsfast.save(tsfast.pretrain(pretraining_sets(), random_state=0), path)
    return {"pretrained": path}


def forecast_errors(forecaster, rows=14400):
    """On the 30 horizons of 96 hours that make up ETTh1's test rows."""
    found = forecaster.cross_validation(etth1()[-rows:], 30)
    return sizes(found[forecaster.model] - found["y"])


@pytest.mark.parametrize("days", [30, 480])
@pytest.mark.parametrize("frozen", [True, False])
def test_moment_forecasts(study, pretrained, days, frozen):
    def errors(arguments):
        options = {"input_size": 192, "batch_size": 32, "learning_rate": 1e-3, "random_state": 0}
        forecaster = tsfast.Forecaster("moment", 96, model_args=arguments, **options)
        return forecast_errors(forecaster, 2880 + 24 * days)

    study(
        f"`moment`, {'head alone' if frozen else 'all'} tuned",
        f"ETTh1: 96 hours, from {days} days",
        "MSE / MAE",
        "from scratch",
        lambda: [errors(pretrained | {"freeze_encoder": frozen}), errors({})],
    )


def test_moment_classifies(study, pretrained):
    training, test = (
        shared(f"data/classification/ucr/ECG200/ECG200_{s}.ts") for s in ("TRAIN", "TEST")
    )

    def compute():
        truth = tsfast.read(test).groupby("unique_id")["label"].first()
        return [
            tsfast.Classifier("moment", model_args=each, random_state=0)
            .fit(training)
            .score(test, truth)
            for each in (pretrained | {"freeze_encoder": False}, {})
        ]

    study("`moment`, all tuned", "ECG200", "accuracy", "from scratch", compute)


def test_moment_detects(study, pretrained):
    training, test = (
        np.load(shared(f"data/anomaly/msl/{s}/C-1.npy"))[:, 0] for s in ("train", "test")
    )
    labels = np.isin(np.arange(len(test)), np.r_[550:751, 2100:2211])

    def compute():
        detector = tsfast.AnomalyDetector("moment", max_epochs=0, model_args=pretrained).fit(
            training
        )
        scores = detector.detect(test)["score"], abs(test - training.mean())
        return [roc_auc_score(labels, each) for each in scores]

    study("`moment`, zero-shot", "MSL C-1: anomalies", "AUROC", "distance from the mean", compute)


def gappy_etth1():
    """The rows before the test, the test rows, and their truth."""
    gappy = etth1().mask(hidden_cells(etth1().shape, "blocks"))
    return gappy[:11520], gappy[11520:], etth1()[11520:]


def filling_errors(imputer, **options):
    training, test, truth = gappy_etth1()
    filled = imputer.fit(training).transform(test, **options)
    guesses = filled[truth.columns], test.interpolate(limit_direction="both")
    return filled, [sizes((each - truth).to_numpy()[test.isna()]) for each in guesses]


@pytest.mark.parametrize("model", ["moment", "moderntcn"])
def test_other_imputers(study, request, model):
    zero_shot = model == "moment"
    options = (
        {"max_epochs": 0, "model_args": request.getfixturevalue("pretrained")} if zero_shot else {}
    )
    imputer = tsfast.Imputer(model, random_state=0, **options)
    name, task = f"`{model}`" + ", zero-shot" * zero_shot, "ETTh1: block gaps"
    study(name, task, "MSE / MAE", "linear interpolation", lambda: filling_errors(imputer)[1])


def test_rad(study):
    def compute():
        _, test, truth = gappy_etth1()
        filled, (ours, lines) = filling_errors(
            tsfast.Imputer("rad", random_state=0), level=[80, 95]
        )
        for level in (80, 95):
            low, high = (filled.filter(like=f"-{s}-{level}").to_numpy() for s in ("lo", "hi"))
            ours += (((low <= truth) & (truth <= high)).to_numpy()[test.isna()].mean(),)
        return ours, lines

    measures = "MSE / MAE / within 80% / within 95%"
    study("`rad`", "ETTh1: block gaps", measures, "linear interpolation", compute)


def test_time_llm(study):
    def compute():
        content = "Hourly loads and oil temperature of an electricity transformer. "
        options = {"input_size": 96, "max_epochs": 3, "model_args": {"content": content}}
        horizons = etth1().to_numpy()[11424:].reshape(31, 96, -1)
        naive = sizes(np.tile(horizons[:-1, -24:], (1, 4, 1)) - horizons[1:])
        return forecast_errors(tsfast.Forecaster("time_llm", 96, random_state=0, **options)), naive

    task = "ETTh1: 96 hours, from 480 days"
    study("`time_llm` on distilgpt2", task, "MSE / MAE", "seasonal naive", compute)
