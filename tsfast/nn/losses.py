"""Losses that leave out the cells whose target is NaN.

They divide by the number of all cells, so that the mean over parts of a batch is the batch's loss.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor


class _Collector(threading.local):
    def __init__(self) -> None:
        self.terms: list[Tensor] | None = None


_collector = _Collector()


@contextmanager
def penalties() -> Iterator[list[Tensor]]:
    """Collects what the forward passes inside add to the loss, such as a reconstruction error."""
    previous, _collector.terms = _collector.terms, []
    try:
        yield _collector.terms
    finally:
        _collector.terms = previous


def add_penalty(compute: Callable[[], Tensor]) -> None:
    if _collector.terms is not None:
        _collector.terms.append(compute())


def errors(prediction: Tensor, target: Tensor) -> Tensor:
    return (prediction - target.nan_to_num()) * ~target.isnan()


def absolute_error(prediction: Tensor, target: Tensor) -> Tensor:
    return errors(prediction, target).abs().mean()


def weighted_absolute_error(prediction: Tensor, target: Tensor, weight_of: Callable) -> Tensor:
    """`weight_of` maps the steps ahead, counted from 1, to their weights."""
    steps = torch.arange(1.0, prediction.shape[1] + 1, device=prediction.device)
    return (errors(prediction, target).abs() * weight_of(steps)[:, None]).mean()


def signal_decay(prediction: Tensor, target: Tensor) -> Tensor:
    """CARD's and OLinear's: the absolute error over the root of the steps ahead."""
    return weighted_absolute_error(prediction, target, torch.rsqrt)


def squared_error(prediction: Tensor, target: Tensor) -> Tensor:
    return errors(prediction, target).square().mean()


def root_mean_square(prediction: Tensor, target: Tensor) -> Tensor:
    """Unlike the others, of the cells that have a target alone."""
    count = (~target.isnan()).sum().clamp(min=1)
    return (errors(prediction, target).square().sum() / count + 1e-12).sqrt()


def smape(prediction: Tensor, target: Tensor) -> Tensor:
    """As in M4's reference code, the denominator is a constant for gradients."""
    size = prediction.detach().abs() + target.nan_to_num().abs()
    return 200 * (errors(prediction, target).abs() / size.masked_fill(size == 0, 1)).mean()
