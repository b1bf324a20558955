"""The models by name, and what each can do."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from inspect import signature
from typing import Any

from torch import nn

from tsfast.models.inputs import Task
from tsfast.models.moderntcn import ModernTCN
from tsfast.models.timesnet import TimesNet


@dataclass(frozen=True)
class Entry:
    build: Callable[..., nn.Module]
    tasks: tuple[Task, ...]
    context: int
    """How many past steps a forecast usually reads."""
    context_step: str | None = None
    """The argument, if any, that the context should be a multiple of, so that all of it is read."""

    def usable_context(self, most: int, arguments: Mapping[str, Any]) -> int:
        if self.context_step is None:
            return most
        step = arguments.get(
            self.context_step, signature(self.build).parameters[self.context_step].default
        )
        return most - most % step or most


_ALL_TASKS: tuple[Task, ...] = ("forecast", "impute", "classify", "detect")
_MODELS = {
    "moderntcn": Entry(ModernTCN, _ALL_TASKS, context=336, context_step="patch_stride"),
    "timesnet": Entry(TimesNet, _ALL_TASKS, context=96),
}


def names() -> list[str]:
    return sorted(_MODELS)


def get(name: str) -> Entry:
    if name not in _MODELS:
        raise ValueError(f"unknown model {name!r}; choose from {', '.join(names())}")
    return _MODELS[name]
