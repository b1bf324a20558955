"""Published time-series models, many times faster, with the same numbers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tsfast import benchmarking, evaluation, models, nn, ops, runtime
    from tsfast.data.events import read_events
    from tsfast.data.reading import read
    from tsfast.estimators.classifier import Classifier
    from tsfast.estimators.detector import AnomalyDetector
    from tsfast.estimators.forecasting.forecaster import Forecaster
    from tsfast.estimators.forest.time_series_forest import TimeSeriesForest
    from tsfast.estimators.forest.tsbf import TSBF
    from tsfast.estimators.imputer import Imputer
    from tsfast.estimators.irregular.classifier import IrregularClassifier
    from tsfast.estimators.irregular.forecaster import IrregularForecaster
    from tsfast.estimators.modules import export, save
    from tsfast.estimators.pretrained import embed, pretrain
    from tsfast.estimators.saving import load
    from tsfast.integrations import accelerate, restore
    from tsfast.native.backends import backend

__all__ = [
    "TSBF",
    "AnomalyDetector",
    "Classifier",
    "Forecaster",
    "Imputer",
    "IrregularClassifier",
    "IrregularForecaster",
    "TimeSeriesForest",
    "accelerate",
    "backend",
    "benchmarking",
    "embed",
    "evaluation",
    "export",
    "load",
    "models",
    "nn",
    "ops",
    "pretrain",
    "read",
    "read_events",
    "restore",
    "runtime",
    "save",
]

# Loaded on first use: most of them import torch, which takes most of a second.
_HOMES = {
    "AnomalyDetector": "tsfast.estimators.detector",
    "Classifier": "tsfast.estimators.classifier",
    "Imputer": "tsfast.estimators.imputer",
    "Forecaster": "tsfast.estimators.forecasting.forecaster",
    "IrregularClassifier": "tsfast.estimators.irregular.classifier",
    "IrregularForecaster": "tsfast.estimators.irregular.forecaster",
    "embed": "tsfast.estimators.pretrained",
    "pretrain": "tsfast.estimators.pretrained",
    "read_events": "tsfast.data.events",
    "TSBF": "tsfast.estimators.forest.tsbf",
    "TimeSeriesForest": "tsfast.estimators.forest.time_series_forest",
    "accelerate": "tsfast.integrations",
    "backend": "tsfast.native.backends",
    "export": "tsfast.estimators.modules",
    "save": "tsfast.estimators.modules",
    "load": "tsfast.estimators.saving",
    "read": "tsfast.data.reading",
    "restore": "tsfast.integrations",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("tsfast")
    if name not in __all__:
        raise AttributeError(f"module 'tsfast' has no attribute {name!r}")
    if name not in _HOMES:
        return import_module(f"tsfast.{name}")
    globals()[name] = getattr(import_module(_HOMES[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
