"""The files and variables that the examples in the docs take for granted."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import safetensors.torch
import torch

import tsfast
from tests.estimators.test_irregular import visits
from tests.folders import shared
from tests.integrations.hosts import host_model
from tests.models.test_time_llm import backbone
from tests.series import noisy_waves
from tests.support import sines

_LINKS = {
    "ETTh1.csv": "long_term/ETTh1.csv",
    "new.ts": "classification/ucr/GunPoint/GunPoint_TEST.ts",
    "labelled.ts": "classification/ucr/GunPoint/GunPoint_TRAIN.ts",
}


def table(rows=500):
    values = 5 + sines([24], rows, 2)[0].numpy()
    values[100:105, 0] = np.nan
    return pd.DataFrame(
        values, pd.date_range("2024", periods=rows, freq="h", name="ds"), ["a", "b"]
    )


def shops():
    random, days = np.random.default_rng(0), pd.date_range("2024", periods=80)
    columns = {"ds": days, "y": random.poisson(3, 80)}
    return pd.concat(pd.DataFrame({"unique_id": name, **columns}) for name in "abc")


def write_files(text):
    """Those that `text` names, in the working directory."""
    for name in ("sales", "air", "pump", "load", "plant", "weather"):
        table().to_csv(f"{name}.csv")
    shops().to_csv("parts.csv", index=False)
    visits(8).set_axis(["id", "time", "variable", "value", "label"], axis=1).to_csv(
        "visits.csv", index=False
    )
    Path("umsatz.csv").write_text(
        "Umsatz\nDatum;Euro\n30.01.2024;1,5\n31.01.2024;2,5\n02.02.2024;3,5\n"
    )
    for name in (name for name in _LINKS if name in text):
        Path(name).symlink_to(shared(f"data/{_LINKS[name]}"))
    if "model.safetensors" in text:
        tsfast.Forecaster(input_size=24).fit(table()).save("model.safetensors")
    # Small stand-ins for the published models, in folders that have their names.
    if "time_llm" in text:
        backbone("distilbert/distilgpt2", "gpt2", n_embd=32, n_head=2, n_layer=1, vocab_size=37)
    if "moment" in text:
        model, folder = tsfast.models.MOMENT("impute"), Path("AutonLab/MOMENT-1-small")
        folder.mkdir(parents=True)
        tsfast.save(model, "moment.safetensors")
        safetensors.torch.save_file(model.state_dict(), folder / "model.safetensors")
        t5 = {"d_model": 64, "d_ff": 128, "d_kv": 16, "num_heads": 4, "num_layers": 3}
        (folder / "config.json").write_text(
            json.dumps({"seq_len": 512, "patch_len": 8, "t5_config": t5})
        )


def variables(page):
    (X, y), x = noisy_waves(20, 24, 2), sines([8, 12], 24, 2)
    common = {"tsfast": tsfast, "frame": table(), "X": X, "y": y, "X_new": X, "x": x.numpy()}
    if page in ("README", "drop-in"):
        return common | {"model": host_model()}
    if page == "forecasting":
        return common | {
            "frame": table().assign(promo=np.arange(500) % 2),
            "new_history": table(99),
        }
    if page == "deepar":
        return common | {"frame": shops().assign(kind=lambda frame: frame["unique_id"] + "s")}
    if page == "irregular":
        rows = pd.read_csv("visits.csv")
        return common | {"frame": rows, "queries": rows.groupby("id").tail(1).iloc[:, :3]}
    if page == "saving":
        scaler = SimpleNamespace(mean_=np.zeros(7), scale_=np.ones(7))
        estimator = tsfast.TimeSeriesForest(n_estimators=2).fit(X, y)
        return common | {
            "estimator": estimator,
            "module": tsfast.models.TimesNet(),
            "scaler": scaler,
        }
    if page in ("ops", "gpu"):
        return common | {"model": tsfast.models.TimesNet(), "x": torch.randn(2, 96, 7)}
    return common | {"normal": table(), "sensor": table(30).to_numpy()}
