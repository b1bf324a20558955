"""Training with early stopping, and prediction in batches."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F
from tqdm import tqdm

from tsfast.training.settings import Settings


class Examples(Protocol):
    def __len__(self) -> int: ...

    def batch(self, indices: NDArray[np.int64]) -> tuple[dict[str, NDArray], NDArray]:
        """The model's keyword arguments and its target."""


class Epoch(NamedTuple):
    training_loss: float
    validation_loss: float


def train(
    model: nn.Module,
    training: Examples,
    validation: Examples,
    settings: Settings,
    loss: Callable[[Tensor, Tensor], Tensor] = F.mse_loss,
    progress: bool | None = None,
) -> list[Epoch]:
    """Leaves `model` in eval mode with the weights of its best epoch, even after an error.

    `progress` of None shows a bar on a terminal only. Draws from torch's global generator.
    """
    betas = settings.momentum, 0.999
    optimiser = torch.optim.Adam(model.parameters(), settings.learning_rate, betas, fused=True)
    steps = settings.steps_per_epoch or max(1, len(training) // settings.batch_size)
    batches = _shuffled_batches(len(training), settings.batch_size)
    history: list[Epoch] = []
    best_loss, best_epoch, best_state = math.inf, 0, copy.deepcopy(model.state_dict())
    hidden = None if progress is None else not progress
    bar = tqdm(desc="training", total=steps * settings.max_epochs, unit="step", disable=hidden)
    try:
        for epoch in range(1, settings.max_epochs + 1):
            optimiser.param_groups[0]["lr"] = settings.rate(epoch)
            model.train()
            total = 0.0
            for indices in islice(batches, steps):
                error = loss(*_run(model, training, indices))
                total += _finite(error.item(), "training", epoch)
                error.backward()
                optimiser.step()
                optimiser.zero_grad()
                bar.update()
            pairs = predictions(model, validation, settings.batch_size)
            held_out = sum(loss(y, target).item() * len(y) for y, target in pairs) / len(validation)
            history.append(Epoch(total / steps, _finite(held_out, "validation", epoch)))
            bar.set_postfix(epoch=epoch, validation=f"{held_out:.4f}")
            if held_out <= best_loss:
                best_loss, best_epoch = held_out, epoch
                best_state = copy.deepcopy(model.state_dict())
            elif epoch - best_epoch >= settings.patience:
                bar.total = bar.n
                break
    finally:
        bar.close()
        model.load_state_dict(best_state)
        model.eval()
    return history


@torch.no_grad()
def predictions(
    model: nn.Module, examples: Examples, batch_size: int
) -> Iterator[tuple[Tensor, Tensor]]:
    """(prediction, target) for every example, in order and in eval mode."""
    model.eval()
    for start in range(0, len(examples), batch_size):
        yield _run(model, examples, np.arange(start, min(start + batch_size, len(examples))))


@contextmanager
def seeded(seed: int | None) -> Iterator[None]:
    """Seeds torch's CPU generator, and puts the caller's state back. None leaves it running."""
    with torch.random.fork_rng(devices=[], enabled=seed is not None):
        if seed is not None:
            torch.default_generator.manual_seed(int(seed))
        yield


def _run(model: nn.Module, examples: Examples, indices: NDArray[np.int64]) -> tuple[Tensor, Tensor]:
    inputs, target = examples.batch(indices)
    arguments = {name: torch.from_numpy(value) for name, value in inputs.items()}
    return model(**arguments), torch.from_numpy(target)


def _shuffled_batches(count: int, batch_size: int) -> Iterator[NDArray[np.int64]]:
    """Whole batches only, since a small last one would upset batch statistics."""
    size = min(count, batch_size)
    while True:
        yield from torch.randperm(count)[: count - count % size].view(-1, size).numpy()


def _finite(loss: float, kind: str, epoch: int) -> float:
    if not math.isfinite(loss):
        raise FloatingPointError(
            f"the {kind} loss became {loss} in epoch {epoch}: "
            "the learning rate is too high, or the data holds extreme values"
        )
    return loss
