"""Giving a foreign module another `forward`, and nothing else.

The module's class becomes a subclass of its own. Unlike a `forward` set on the instance, that
survives the shallow copies that DataParallel makes.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn


class Replacement(nn.Module):
    """A mixin with the new `forward`, which may hand a call back through `super().forward`."""

    @staticmethod
    def resembles(module: nn.Module) -> bool:
        """Whether the module looks like the one that this replaces."""
        raise NotImplementedError

    @staticmethod
    def objection(module: nn.Module) -> str | None:
        """What in the structure of a look-alike rules it out."""
        return None

    @staticmethod
    def probes(module: nn.Module, generator: torch.Generator) -> Iterator[Tensor]:
        """Inputs on which other maths would show."""
        raise NotImplementedError

    @staticmethod
    def prepare(host: nn.Module, ours: nn.Module) -> None:
        """Takes out of the two copies under test whatever is random."""

    def __reduce_ex__(self, protocol: Any) -> tuple:
        # The subclass has no importable name, so pickle and deepcopy rebuild it from its bases.
        return _blank, type(self).__bases__, self.__getstate__()


def swap(module: nn.Module, replacement: type[Replacement]) -> None:
    module.__class__ = _subclass(replacement, type(module))  # type: ignore[arg-type]


def unswap(module: nn.Module) -> None:
    if isinstance(module, Replacement):
        module.__class__ = type(module).__bases__[1]


@cache
def _subclass(replacement: Any, host: Any) -> Any:
    return type(host.__name__, (replacement, host), {"__module__": host.__module__})


def _blank(replacement: Any, host: Any) -> Any:
    return object.__new__(_subclass(replacement, host))
