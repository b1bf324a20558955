"""What lets any model be built again from a file."""

from inspect import signature
from typing import Any, Self

from torch import nn


class Model(nn.Module):
    arguments: dict[str, Any]
    """The constructor's, with its defaults."""

    def __new__(cls, *positional: Any, **named: Any) -> Self:
        self = super().__new__(cls)
        given = signature(cls.__init__).bind_partial(self, *positional, **named)
        given.apply_defaults()
        vars(self)["arguments"] = dict(list(given.arguments.items())[1:])
        return self
