"""Published time-series models, many times faster, with the same numbers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tsfast import evaluation, models, nn, ops
    from tsfast.data.files import read
    from tsfast.estimators.forecaster import Forecaster
    from tsfast.integrations import accelerate, restore
    from tsfast.ops.dispatch import backend

__all__ = [
    "Forecaster",
    "accelerate",
    "backend",
    "evaluation",
    "models",
    "nn",
    "ops",
    "read",
    "restore",
]

# Loaded on first use: most of them import torch, which takes most of a second.
_HOMES = {
    "Forecaster": "tsfast.estimators.forecaster",
    "accelerate": "tsfast.integrations",
    "backend": "tsfast.ops.dispatch",
    "read": "tsfast.data.files",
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
