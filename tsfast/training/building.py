"""Building a model only if it will fit in memory."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from tsfast.data.limits import check_memory
from tsfast.data.log import logger
from tsfast.training.checkpoints import as_tensors

_BYTES_PER_PARAMETER = 24  # With its gradient, Adam's two moments, the best copy and scratch space.


class _WithoutMemory(TorchFunctionMode):
    """Gives every new weight one shared element. The meta device would cost a second of imports."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function is torch.empty:
            return torch.zeros(()).expand(*args)
        if function is torch.empty_like:
            return args[0]
        if function.__name__.endswith("_") and not function.__name__.startswith("_"):
            return kwargs.get("tensor", args[0] if args else None)
        return function(*args, **kwargs)


def parameter_count(build: Callable[[], nn.Module]) -> int:
    with warnings.catch_warnings(action="ignore"), _WithoutMemory():
        return sum(parameter.numel() for parameter in build().parameters())


def with_weights(build: Callable[[], nn.Module], weights: dict[str, np.ndarray]) -> nn.Module:
    """In eval mode on the CPU, from a file whose sizes cannot be trusted."""
    if parameter_count(build) > sum(array.size for array in weights.values()):
        raise ValueError("its sizes do not match its weights")
    with torch.random.fork_rng(devices=[]):
        model = build().eval()
    model.load_state_dict(as_tensors(weights))
    return model


def check_size(build: Callable[[], nn.Module]) -> int:
    """Gives the number of parameters."""
    count = parameter_count(build)
    check_memory(
        _BYTES_PER_PARAMETER * count, f"training {count:,} parameters", "choose a smaller model"
    )
    return count


def build_checked(build: Callable[[], nn.Module], name: str, about: str = "") -> nn.Module:
    logger.info(f"{name} with {check_size(build):,} parameters" + (about and f" on {about}"))
    return build()
