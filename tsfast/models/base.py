"""What all models have in common."""

from collections.abc import Callable
from inspect import signature
from typing import Any, Self

from torch import Tensor, nn


class Model(nn.Module):
    arguments: dict[str, Any]
    """The constructor's, with its defaults."""

    def __new__(cls, *positional: Any, **named: Any) -> Self:
        self = super().__new__(cls)
        given = signature(cls.__init__).bind_partial(self, *positional, **named)
        given.apply_defaults()
        vars(self)["arguments"] = dict(list(given.arguments.items())[1:])
        return self


def own_loss(network: nn.Module) -> Callable[[Tensor, Tensor], Tensor] | None:
    """The `loss(prediction, target)` of the model in `network`, if its paper prescribes one."""
    return next((getattr(m, "loss", None) for m in network.modules() if isinstance(m, Model)), None)
