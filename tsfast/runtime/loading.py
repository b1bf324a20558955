"""From a model file to its predictor."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from tsfast import native
from tsfast.data.gaps import RULES
from tsfast.data.model_file import FilePath, kind_of, read_model, reporting_damage
from tsfast.runtime.networks import NETWORKS, build_network
from tsfast.runtime.predictor import Predictor

# Imported on use, for a quick start.
_PREDICTORS = {
    "AnomalyDetector": "reconstruction",
    "Classifier": "classification",
    "Forecaster": "forecasting",
    "Imputer": "reconstruction",
    "Module": "module",
    "SamplingForecaster": "sampling",
    "TSBF": "classification",
    "TimeSeriesForest": "classification",
}


def load(path: FilePath, threads: int = 1) -> Any:
    """The predictor for a file that an estimator or `tsfast.save` wrote. No code from it is run."""
    if type(threads) is not int or not 1 <= threads <= 1024:
        raise ValueError(f"threads must be an integer from 1 to 1024, not {threads!r}")
    native.kernels()
    state = read_model(path)
    with reporting_damage(path):
        kind_of(state)
        name = str(state["fitted"].get("model_name_", ""))
    if name and name not in (*NETWORKS, *RULES):
        raise ValueError(
            f"{path} holds a {name}, but the runtime has only {', '.join(NETWORKS | RULES)} "
            "and the forests; export it to ONNX, or open it with tsfast.load"
        )
    with reporting_damage(path), np.errstate(all="ignore"):
        network = build_network(state["fitted"], threads) if name in NETWORKS else None
        predictor = predictor_of(state)(state["fitted"], network, threads)
        # Parts that do not fit together fail here, and not in the user's first call.
        predictor.predict(**predictor.example(1))
    return predictor


def predictor_of(state: dict[str, Any]) -> Callable[[dict[str, Any], Any, int], Predictor]:
    name = kind_of(state)
    name = "SamplingForecaster" if "framing" in state["fitted"] else name
    return getattr(import_module(f"tsfast.runtime.{_PREDICTORS[name]}"), name)
