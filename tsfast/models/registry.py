"""The models by name, and what each can do."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from inspect import signature
from typing import Any

from torch import nn

from tsfast.models.deepar import DeepAR
from tsfast.models.inputs import Task
from tsfast.models.moderntcn import ModernTCN
from tsfast.models.rules import LastValue, LinearInterpolation
from tsfast.models.timesnet import TimesNet
from tsfast.models.transimputenet import TransImputeNet


@dataclass(frozen=True)
class Entry:
    build: type[nn.Module]
    tasks: tuple[Task, ...]
    context: int
    """How many past steps a forecast usually reads."""
    context_step: str | None = None
    """The argument, if any, that the context should be a multiple of, so that all of it is read."""
    defaults: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """By task, the arguments that estimators use in place of the constructor's defaults."""
    reads_marks: bool = False
    draws_paths: bool = False
    """Whether it gives a distribution, from inputs that only the `Forecaster` prepares."""
    onnx_obstacle: str | None = None
    """Why it cannot be written in ONNX's standard operators."""

    def create(self, arguments: Mapping[str, Any]) -> nn.Module:
        try:
            return self.build(**arguments)
        except TypeError as error:
            raise ValueError(f"the model's arguments are wrong: {error}") from None

    def usable_context(self, most: int, arguments: Mapping[str, Any]) -> int:
        if self.context_step is None:
            return most
        step = arguments.get(
            self.context_step, signature(self.build).parameters[self.context_step].default
        )
        return most - most % step or most


_ALL_TASKS: tuple[Task, ...] = ("forecast", "impute", "classify", "detect")
_MODELS = {
    "deepar": Entry(
        DeepAR,
        ("forecast",),
        context=48,
        defaults={
            "forecast": {
                "likelihood": "auto",
                "lags": None,
                "scaling": True,
                "weight_cap": 20,
                "num_paths": 200,
            }
        },
        draws_paths=True,
        onnx_obstacle="its forecasts are seeded random draws; tsfast.runtime runs it without torch",
    ),
    "last_value": Entry(LastValue, ("impute",), context=96),
    "linear_interpolation": Entry(LinearInterpolation, ("impute",), context=96),
    "moderntcn": Entry(
        ModernTCN,
        _ALL_TASKS,
        context=336,
        context_step="patch_stride",
        defaults={
            "forecast": {"dims": [16], "dropout": 0.2},
            "impute": {
                "dims": [16],
                "dropout": 0.0,
                "patch_size": 1,
                "patch_stride": 1,
                "large_size": [31],
            },
            "detect": {"dims": [16], "dropout": 0.0, "patch_size": 4, "large_size": [31]},
            "classify": {"dims": [32], "patch_size": 4, "patch_stride": 2, "large_size": [31]},
        },
    ),
    "timesnet": Entry(
        TimesNet,
        _ALL_TASKS,
        context=96,
        reads_marks=True,
        defaults={task: {"top_k": 3} for task in _ALL_TASKS},
    ),
    "transimputenet": Entry(TransImputeNet, ("impute",), context=24),
}


def names(task: Task | None = None) -> list[str]:
    """Of all models, or of those that can do a task."""
    return sorted(name for name, entry in _MODELS.items() if task in (None, *entry.tasks))


def name_of(model: nn.Module) -> str:
    for name, entry in _MODELS.items():
        if isinstance(model, entry.build):
            return name
    raise TypeError(f"{type(model).__name__} is not a registered model")


def get(name: str) -> Entry:
    if name not in _MODELS:
        raise ValueError(f"unknown model {name!r}; choose from {', '.join(names())}")
    return _MODELS[name]
