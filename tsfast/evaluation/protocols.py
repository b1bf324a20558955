"""Any protocol on a data file, by name."""

import re
from collections.abc import Callable, Mapping
from inspect import signature
from pathlib import Path
from typing import Any

import pandas as pd

from tsfast.data.log import listed
from tsfast.data.model_file import FilePath
from tsfast.evaluation import anomaly, long_term, m4, uea
from tsfast.evaluation.experiment import Experiment

_PROTOCOLS: dict[str, Callable[..., dict[str, dict[str, float]]]] = {
    "long-term": long_term.long_term,
    "m4": m4.m4,
    "imputation": long_term.imputation,
    "uea": uea.uea,
    "anomaly": anomaly.anomaly,
}


def evaluate(
    protocol: str,
    model: str,
    path: FilePath,
    *,
    dataset: str | None = None,
    columns: list[Any] | None = None,
    changes: Mapping[str, Any] | None = None,
    seed: int = 2021,
    device: str = "cpu",
    progress: bool | None = None,
    checkpoint: FilePath | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Trains `model` by its authors' recipe, and gives its test scores in a row beside baselines'.

    `dataset` names the recipe and the split, and is by default the start of the file's name.
    `changes` are arguments of the model or fields of `Settings`. `options` are the protocol's own:
    `horizon`; `mask_rate`; `test`; `train_rows`, `labels` and `anomaly_ratio`.
    """
    if protocol not in _PROTOCOLS:
        raise ValueError(f"protocol must be one of {listed(_PROTOCOLS)}, not {protocol!r}")
    run, path = _PROTOCOLS[protocol], Path(path)
    if unknown := options.keys() - signature(run).parameters.keys():
        raise ValueError(f"the {protocol} protocol has no use for {listed(sorted(unknown))}")
    if protocol in ("m4", "uea") and "test" not in options:
        options["test"] = path.with_name(
            path.name.replace("train", "test").replace("TRAIN", "TEST")
        )
        if options["test"] == path:
            raise ValueError(
                f"{path.name} is not named like a training file; give the test file too"
            )
    name = dataset or re.sub(r"(?i)([-_]train)?\..*", "", path.name)
    experiment = Experiment(
        protocol, model, name, seed, changes or {}, device, progress, checkpoint, columns
    )
    return pd.DataFrame.from_dict(run(experiment, path, **options), orient="index")
