"""The models by name, and what each can do."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import nn

from tsfast.models.inputs import Task
from tsfast.models.timesnet import TimesNet


@dataclass(frozen=True)
class Entry:
    build: Callable[..., nn.Module]
    tasks: tuple[Task, ...]


_MODELS = {
    "timesnet": Entry(TimesNet, ("forecast", "impute", "classify", "detect")),
}


def names() -> list[str]:
    return sorted(_MODELS)


def get(name: str) -> Entry:
    if name not in _MODELS:
        raise ValueError(f"unknown model {name!r}; choose from {', '.join(names())}")
    return _MODELS[name]
