"""The five panels on which DeepAR is compared, and each contender's paths for their last rows."""

import json
import subprocess
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

import tsfast
from tests.folders import ROOT, shared

EPOCHS, STEPS, BATCH = 10, 200, 32
SIZES = {"num_layers": 3, "hidden_size": 40}


class Case(NamedTuple):
    file: str
    horizon: int
    freq: str


CASES = {
    "parts": Case("car_parts_dataset_with_missing_values", 8, "M"),
    "hospital": Case("hospital_dataset", 12, "M"),
    "tourism": Case("tourism_monthly_dataset", 24, "M"),
    "electricity": Case("electricity_weekly_dataset", 8, "W"),
    "traffic": Case("traffic_weekly_dataset", 8, "W"),
}


@cache
def history_and_truth(name, for_validation=False):
    """`for_validation` leaves the test rows out, and takes as many before them."""
    frame, horizon = tsfast.read(shared(f"data/deepar/{CASES[name].file}.tsf")), CASES[name].horizon
    if name == "parts":  # The paper's 1,046 series.
        y = frame["y"].to_numpy().reshape(-1, 51)
        sold = y > 0
        kept = (sold.sum(1) >= 10) & sold[:, :15].any(1) & sold[:, -15:].any(1)
        frame = frame[(kept & ~np.isnan(y).any(1)).repeat(51)]
    left = frame.groupby("unique_id").cumcount(ascending=False) - for_validation * horizon
    return frame[left >= horizon], frame["y"][left.between(0, horizon - 1)].to_numpy().reshape(
        -1, horizon
    )


def forecaster(name, seed, **model_args):
    horizon, settings = (
        CASES[name].horizon,
        {"max_epochs": EPOCHS, "batch_size": BATCH, "patience": EPOCHS},
    )
    return tsfast.Forecaster(
        "deepar", horizon, model_args=SIZES | model_args, random_state=seed, **settings
    )


def ours(name, seed, for_validation=False, **model_args):
    """The fitted forecaster, its paths and the seconds that both took."""
    history, truth = history_and_truth(name, for_validation)
    started = time.perf_counter()
    fitted = forecaster(name, seed, **model_args).fit(history)
    table = fitted.sample_paths()
    seconds = time.perf_counter() - started
    assert list(table["unique_id"].unique()) == list(history["unique_id"].unique())
    return fitted, table.iloc[:, 2:].to_numpy().reshape(*truth.shape, -1), seconds


def gluonts(name, seed, like, for_validation=False, epochs=EPOCHS, timings=0):
    """With the context and likelihood of the fitted forecaster `like`, and its own lags."""
    history, arguments = history_and_truth(name, for_validation)[0], like.model_args_
    by_series = history.groupby("unique_id", sort=False)
    job = {
        "series": [(str(own["ds"].iloc[0]), own["y"].tolist()) for _, own in by_series],
        "freq": CASES[name].freq,
        "counts": arguments["likelihood"] == "negative-binomial",
        "arguments": SIZES
        | {
            "prediction_length": CASES[name].horizon,
            "context_length": arguments["seq_len"] - max(arguments["lags"]),
            "num_parallel_samples": 200,
            "batch_size": BATCH,
            "num_batches_per_epoch": STEPS,
        },
    } | {"seed": seed, "epochs": epochs, "timings": timings, "threads": torch.get_num_threads()}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "job.json").write_text(json.dumps(job))
        command = ROOT / ".venv-gluonts/bin/python", ROOT / "bench/gluonts_process.py"
        subprocess.run([*command, "job.json", "result.npz"], cwd=folder, check=True)
        return dict(np.load(Path(folder, "result.npz")))
