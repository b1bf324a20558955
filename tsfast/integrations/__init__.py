"""`accelerate` and `restore`: the only code that knows other libraries' modules."""

import logging
import warnings
from collections import Counter
from collections.abc import Iterator

from torch import nn

from tsfast.integrations.encoders import STOCK_LAYERS, FastEncoderLayer, FastMovingAverage
from tsfast.integrations.moderntcn import (
    FastDepthwise,
    FastShortTermBlock,
    FastTCNBlock,
    remark_on_patches,
)
from tsfast.integrations.probe import find_difference
from tsfast.integrations.swap import Replacement, swap, unswap
from tsfast.integrations.timesnet import FastInception, FastTimesBlock

__all__ = ["accelerate", "restore"]

_REPLACEMENTS: tuple[type[Replacement], ...] = (
    FastInception,
    FastTimesBlock,
    FastDepthwise,
    FastTCNBlock,
    FastShortTermBlock,
    FastMovingAverage,
    FastEncoderLayer,
)

logger = logging.getLogger("tsfast")


def accelerate[Model](model: Model) -> Model:
    """Runs the blocks that tsfast recognises in `model` on its kernels. In place; returns `model`.

    `model` is a torch module, or an estimator that holds some. Its parameters, keys and function
    stay as they are. A block is swapped only if a copy of it, on random weights, gives the same
    outputs and gradients both ways; one that does not is left alone, with a warning.
    """
    swapped: Counter[str] = Counter()
    refused = []
    modules = list(_modules_of(model))
    for path, module in reversed(modules):  # Children first: a block may rest on theirs.
        if isinstance(module, Replacement) or type(module).__module__.startswith("tsfast."):
            continue
        reasons = []
        for replacement in (r for r in _REPLACEMENTS if r.resembles(module)):
            reasons.append(replacement.objection(module) or find_difference(module, replacement))
            if reasons[-1] is None:
                swap(module, replacement)
                swapped[type(module).__name__] += 1
                logger.debug("accelerated %s", path)
                break
        if reasons and all(reasons):
            refused.append(f"{path or 'the model'} ({type(module).__name__}): {reasons[0]}")
    swapped.update(_swap_stock_layers([module for _, module in modules]))
    if swapped:
        logger.info("accelerated %s", ", ".join(f"{n} x {name}" for name, n in swapped.items()))
    remarks = [f"left {entry}" for entry in reversed(refused)]
    oddities = dict.fromkeys(filter(None, (remark_on_patches(module) for _, module in modules)))
    remarks += [f"kept an oddity of the model: {oddity}" for oddity in oddities]
    if not any(isinstance(module, Replacement) for _, module in modules):
        remarks.insert(0, f"found nothing to swap in this {type(model).__name__}")
    if remarks:
        warnings.warn(f"tsfast.accelerate {'; '.join(remarks)}", stacklevel=2)
    return model


def restore[Model](model: Model) -> Model:
    """Undoes `accelerate`. In place; returns `model`."""
    for _, module in _modules_of(model):
        unswap(module)
    return model


def _swap_stock_layers(modules: list[nn.Module]) -> Iterator[str]:
    if any(isinstance(module, FastEncoderLayer | FastMovingAverage) for module in modules):
        blocks = [module for module in modules if isinstance(module, FastTimesBlock | FastTCNBlock)]
        fused = {part for block in blocks for part in block.modules()}
        for module in modules:
            if type(module) in STOCK_LAYERS and module not in fused:
                swap(module, STOCK_LAYERS[type(module)])
                yield type(module).__name__


def _modules_of(model: object) -> Iterator[tuple[str, nn.Module]]:
    if isinstance(model, nn.Module):
        yield from model.named_modules()
        return
    held = [
        (name, item)
        for name, value in getattr(model, "__dict__", {}).items()
        for item in (value if isinstance(value, list | tuple) else [value])
        if isinstance(item, nn.Module)
    ]
    if not held:
        raise TypeError(
            f"expected a torch module or an estimator that holds one, not {type(model).__name__}"
        )
    seen: set[nn.Module] = set()
    for name, module in held:
        yield from module.named_modules(seen, name)
