"""`make demo`: trains on a generated series, writes its forecast, and times the trained model."""

import timeit
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import tsfast
from bench import harness
from tsfast.data.writing import write_csv

HORIZON, ROWS, FOLDER = 96, 24 * 120, Path("out")


def generated_series():
    rng, hours = np.random.default_rng(0), np.arange(ROWS + HORIZON)
    day, week = (2 * np.pi * hours / period for period in (24, 168))
    demand = 520 + 90 * np.sin(day) + 35 * np.sin(2 * day + 1) + 50 * np.sin(week)
    temperature = 8 + hours / 300 + 4 * np.sin(day - 2)
    return pd.DataFrame(
        {
            "date": pd.date_range("2026-01-01", periods=len(hours), freq="h"),
            "demand": demand + rng.normal(0, 12, len(hours)),
            "temperature": temperature + rng.normal(0, 0.5, len(hours)),
        }
    )


def report_speed(forecaster, series):
    windows = torch.tensor(series["demand"].to_numpy()).unfold(0, forecaster.input_size_, 77)[:32]
    batch = [(windows / windows.std()).float()[:, :, None]]
    for block in forecaster.model_.model:
        block.periods = "batch"  # The plain layers' rule, so that both sides do the same work.
    for name, prepare in [
        ("inference", lambda backend: harness.inference(forecaster.model_, [batch], backend)),
        ("training step", lambda backend: harness.training(forecaster.model_, batch, backend)),
    ]:
        runs = [prepare("auto"), prepare("reference")]
        ours, plain = (1e3 * np.median(timeit.repeat(run, number=1, repeat=9)) for run in runs)
        print(
            f"{name}, batch 32: {ours:.1f} ms, against {plain:.0f} ms for the plain layers: "
            f"{plain / ours:.0f}x faster"
        )


def main():
    series = generated_series()
    forecaster = tsfast.Forecaster(
        "timesnet", HORIZON, max_epochs=4, batch_size=32, random_state=0, progress=True
    )
    forecast = forecaster.fit(series[:ROWS]).predict(level=80)
    FOLDER.mkdir(exist_ok=True)
    write_csv(forecast, FOLDER / "forecast.csv")
    forecaster.plot().savefig(FOLDER / "forecast.png", dpi=120)
    print(f"wrote {FOLDER / 'forecast.csv'} and {FOLDER / 'forecast.png'}")
    for name, rows in forecast.groupby("unique_id"):
        truth, last_day = series[name][ROWS:].to_numpy(), series[name][ROWS - 24 : ROWS]
        guesses = rows["timesnet"].to_numpy(), np.resize(last_day.to_numpy(), HORIZON)
        ours, naive = (np.abs(guess - truth).mean() for guess in guesses)
        print(f"{name}: mean error {ours:.2f}, against {naive:.2f} for repeating the last day")
    report_speed(forecaster, series)


if __name__ == "__main__":
    main()
