"""Errors that name what is wrong with an op's arguments."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

_FLOATS = (torch.float32, torch.float64, torch.float16, torch.bfloat16)
_INTEGERS = (int, np.integer, torch.SymInt)


def check_floating(x: Tensor, name: str = "x") -> None:
    if not isinstance(x, Tensor):
        raise TypeError(f"{name} must be a torch.Tensor, not {type(x).__name__}")
    if x.dtype not in _FLOATS:
        raise TypeError(f"{name} must have a floating-point dtype, not {x.dtype}")


def check_input(x: Tensor, *axes: str, name: str = "x") -> None:
    """`x` is a floating-point tensor with these axes, of which only the first may be empty."""
    check_floating(x, name)
    if x.dim() != len(axes) or 0 in x.shape[1:]:
        raise ValueError(f"{name} must have shape [{', '.join(axes)}], not {list(x.shape)}")


def check_parameters(x: Tensor, parameters: Sequence[Tensor]) -> None:
    """The parameters lie on the input's device and, outside autocast, have its dtype."""
    dtype, device, on_cpu = x.dtype, x.device, x.is_cpu
    for parameter in parameters:
        if on_cpu and parameter.is_cpu and parameter.dtype is dtype:
            continue
        if parameter.device != device:
            raise ValueError(f"the input is on {device} but a parameter is on {parameter.device}")
        if parameter.dtype is not dtype and not (
            torch.is_autocast_enabled(device.type)
            and parameter.dtype in _FLOATS
            and torch.float64 not in (dtype, parameter.dtype)
        ):
            raise TypeError(f"the input has dtype {dtype} but a parameter has {parameter.dtype}")


def as_count(value: Any, name: str) -> int:
    """A positive integer, which may come as an element of a tensor or an array."""
    if isinstance(value, (Tensor, np.generic)) and value.ndim == 0:
        value = value.item()
    check_positive(**{name: value})
    return value


def check_choice(**options: tuple[object, ...]) -> None:
    """Each is a value, followed by those that it may take."""
    for name, (value, *choices) in options.items():
        if value not in choices:
            raise ValueError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}")


def check_probability(p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"a dropout probability must lie between 0 and 1, not {p!r}")


def check_positive(**values: Any) -> None:
    for name, value in values.items():
        if isinstance(value, bool) or not isinstance(value, _INTEGERS) or value < 1:
            raise ValueError(f"{name} must be a positive integer, not {value!r}")
