"""A fused op reads its layers' parameters without calling them, which would bypass their hooks."""

from collections.abc import Callable
from typing import Any

from torch import nn


def is_plain(module: Any, kind: type[nn.Module], equivalent: Callable | None = None) -> bool:
    """Whether calling `module` runs the forward of `kind`, or an `equivalent`, and nothing else."""
    if type(module) is not kind and getattr(type(module), "forward", kind) is not equivalent:
        return False
    own = module.__dict__  # Several times faster than attributes, on a class with __getattr__.
    return not (
        own["_forward_pre_hooks"]
        or own["_forward_hooks"]
        or own["_backward_pre_hooks"]
        or own["_backward_hooks"]
        or "forward" in own
    )


def has_hooks(module: nn.Module) -> bool:
    return not is_plain(module, type(module))
