"""What the estimators need to know of a model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from inspect import signature
from typing import Any

from torch import nn

from tsfast.models.inputs import Task


@dataclass(frozen=True)
class Entry:
    build: type[nn.Module]
    tasks: tuple[Task, ...]
    context: int
    """How many past steps a forecast usually reads."""
    context_step: str | int = 1
    """What the context should be a multiple of, or the argument that says so."""
    defaults: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """By task, the arguments that estimators use in place of the constructor's defaults."""
    fitted_to: Callable[[int, int], Mapping[str, Any]] = lambda length, horizon: {}
    """Further such arguments, which must suit the lengths that an estimator has chosen."""
    across_channels: bool = False
    """Whether it is made to relate channels, so that a `Forecaster` gives it them jointly."""
    channel_independent: bool = False
    """Whether each channel's forecast reads that channel alone, so that it can be CCM's host."""
    reads_marks: bool = False
    draws_paths: bool = False
    """Whether it gives a distribution, from inputs that only its estimator prepares."""
    irregular: bool = False
    """Whether it is made for observations at any times."""
    effort: float = 1.0
    """For a costly model: its share of the `Forecaster`'s usual batch and held-out windows."""
    onnx_obstacle: str | None = None
    """Why it cannot be written in ONNX's standard operators."""

    def create(self, arguments: Mapping[str, Any]) -> nn.Module:
        """An argument `pretrained` names the weights to start from."""
        build: Any = self.build
        try:
            if "pretrained" in arguments and hasattr(build, "from_pretrained"):
                return build.from_pretrained(**arguments)
            return build(**arguments)
        except TypeError as error:
            raise ValueError(f"the model's arguments are wrong: {error}") from None

    def usable_context(self, most: int, arguments: Mapping[str, Any]) -> int:
        step: Any = self.context_step
        if isinstance(step, str):
            step = arguments.get(step, signature(self.build).parameters[step].default)
        return most - most % step or most
