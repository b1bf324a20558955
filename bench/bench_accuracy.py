"""The models on their papers' protocols, by the commands that docs/accuracy.md shows."""

import io
import shlex
import subprocess
import sys
import time

import pandas as pd
import pytest

from tests.folders import shared

RUNS = [
    ("long-term", "timesnet", "ETTh1.csv", "", "0.384 / 0.402"),
    ("long-term", "moderntcn", "ETTh1.csv", "", ""),
    ("long-term", "dlinear", "ETTh1.csv", "", "0.375 / 0.399"),
    ("long-term", "patchtst", "ETTh1.csv", "--max-epochs 40", "0.375 / 0.399"),
    ("long-term", "itransformer", "ETTh1.csv", "", "0.386 / 0.405"),
    ("long-term", "timemixer", "ETTh1.csv", "", "0.375 / 0.400"),
    ("long-term", "timemixer", "ETTh1.csv", "--set use_marks=false", ""),
    ("long-term", "timemixerpp", "ETTh1.csv", "", ""),
    ("long-term", "xpatch", "ETTh1.csv", "", "0.363 / 0.390"),
    ("long-term", "cmos", "ETTh1.csv", "", ""),
    ("long-term", "olinear", "ETTh1.csv", "", ""),
    ("long-term", "unitst", "ETTh1.csv", "", ""),
    ("long-term", "duet", "ETTh1.csv", "", "0.352 / 0.384"),
    ("long-term", "hdmixer", "ETTh1.csv", "", ""),
    ("long-term", "card", "ETTh1.csv", "--max-epochs 25 --learning-rate 0.0004", "0.383 / 0.391"),
    ("long-term", "ftmixer", "ETTh1.csv", "--max-epochs 10", "0.356 / 0.388"),
    ("long-term", "mtgnn", "ETTh1.csv", "", ""),
    ("long-term", "ccm", "ETTh1.csv", "", ""),
    ("long-term", "ccm", "ETTh1.csv", "--set official=true", ""),
    ("long-term", "dlinear", "ETTh1.csv", "--set loss=ps", ""),
    ("long-term", "itransformer", "ETTh1.csv", "--set loss=ps", ""),
    ("m4", "timesnet", "Hourly-train.csv", "", ""),
    ("m4", "moderntcn", "Hourly-train.csv", "--set 'dims=[64]' --set decay=0.95", ""),
    ("imputation", "timesnet", "ETTh1.csv", "", ""),
    ("imputation", "moderntcn", "ETTh1.csv", "--max-epochs 5", ""),
    ("uea", "timesnet", "JapaneseVowels_TRAIN.ts", "", ""),
    ("uea", "moderntcn", "JapaneseVowels_TRAIN.ts", "", ""),
    *(
        (
            "anomaly",
            model,
            "0.csv",
            "--train-rows 400 --max-epochs 50 --learning-rate 0.001 --set decay=1",
            "",
        )
        for model in ("timesnet", "moderntcn")
    ),
]
MEASURES = {
    "long-term": ["MSE", "MAE"],
    "m4": ["sMAPE", "MASE", "OWA"],
    "imputation": ["MSE", "MAE"],
    "uea": ["accuracy"],
    "anomaly": ["F1", "average precision", "point-adjusted F1"],
}


@pytest.mark.parametrize(("protocol", "model", "file", "options", "published"), RUNS)
def test_protocol(tabulate, protocol, model, file, options, published):
    (path,) = shared("data").rglob(file)
    arguments = f"evaluate {protocol} {file} --model {model} {options}".strip()

    def row():
        command = [
            sys.executable,
            "-m",
            "tsfast.cli",
            *shlex.split(arguments.replace(file, shlex.quote(str(path)))),
        ]
        start = time.perf_counter()
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
        table = pd.read_csv(io.StringIO(output), index_col=0)[MEASURES[protocol]]
        scores = table.map("{:.3f}".format).agg(" / ".join, axis=1)
        return {
            "Command": f"`tsfast {arguments}`",
            "Measures": " / ".join(table.columns),
            "Model": scores.iloc[0],
            "Baseline": f"{scores.iloc[-1]}, {scores.index[-1]}",
            "Published": published,
            "Time": f"{time.perf_counter() - start:.0f} s",
        }

    tabulate("accuracy" if model in ("timesnet", "moderntcn") else "forecasters", row)
