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

from tsfast.nn.graphs import Replayed
from tsfast.training.settings import Settings

_STEPS_BETWEEN_WAITS = 50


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
    device = next(model.parameters()).device
    on_gpu = device.type == "cuda"
    rate = torch.tensor(settings.learning_rate, device=device)  # A graph reads it at each replay.
    betas = settings.momentum, 0.999
    optimiser = torch.optim.Adam(model.parameters(), rate, betas, fused=True, capturable=on_gpu)

    def update(prediction: Tensor, target: Tensor) -> Tensor:
        optimiser.zero_grad()
        error = loss(prediction, target)
        error.backward()
        optimiser.step()
        return error.detach()

    step = _Runner(model, training, update)
    steps = settings.steps_per_epoch or max(1, len(training) // settings.batch_size)
    batches = _shuffled_batches(len(training), settings.batch_size)
    history: list[Epoch] = []
    best_loss, best_epoch, best_state = math.inf, 0, copy.deepcopy(model.state_dict())
    hidden = None if progress is None else not progress
    bar = tqdm(desc="training", total=steps * settings.max_epochs, unit="step", disable=hidden)
    try:
        for epoch in range(1, settings.max_epochs + 1):
            rate.fill_(settings.rate(epoch))
            model.train()
            total = torch.zeros((), device=device)
            for indices in islice(batches, steps):
                total += step(indices)[0]
                if not on_gpu or bar.n % _STEPS_BETWEEN_WAITS == 0:
                    _finite(total.item(), "training", epoch)
                bar.update()
            mean = _finite(total.item(), "training", epoch) / steps
            pairs = predictions(model, validation, settings.batch_size)
            held_out = sum(loss(y, target).item() * len(y) for y, target in pairs) / len(validation)
            history.append(Epoch(mean, _finite(held_out, "validation", epoch)))
            bar.set_postfix(epoch=epoch, validation=f"{held_out:.4f}")
            if held_out <= best_loss:
                best_loss, best_epoch = held_out, epoch
                best_state = copy.deepcopy(model.state_dict())
            elif epoch - best_epoch >= settings.patience:
                bar.total = bar.n
                break
    finally:
        bar.close()
        optimiser.zero_grad()
        model.load_state_dict(best_state)
        model.eval()
    return history


@torch.no_grad()
def predictions(
    model: nn.Module, examples: Examples, batch_size: int
) -> Iterator[tuple[Tensor, Tensor]]:
    """(prediction, target) for every example, in order and in eval mode."""
    model.eval()
    predict = _Runner(model, examples, lambda prediction, _: prediction)
    for start in range(0, len(examples), batch_size):
        yield predict(np.arange(start, min(start + batch_size, len(examples))))


@contextmanager
def seeded(seed: int | None) -> Iterator[None]:
    """Seeds torch's CPU generator, and puts the caller's state back. None leaves it running."""
    with torch.random.fork_rng(devices=[], enabled=seed is not None):
        if seed is not None:
            torch.default_generator.manual_seed(int(seed))
        yield


class _Runner:
    """Gives `finish(prediction, target)` and the target of a batch, through a graph on a GPU."""

    def __init__(
        self, model: nn.Module, examples: Examples, finish: Callable[[Tensor, Tensor], Tensor]
    ) -> None:
        self.examples, self.device = examples, next(model.parameters()).device
        names = list(examples.batch(np.zeros(1, np.int64))[0])
        self.run = Replayed(
            lambda target, *inputs: finish(model(**dict(zip(names, inputs, strict=True))), target)
        )

    def __call__(self, indices: NDArray[np.int64]) -> tuple[Tensor, Tensor]:
        inputs, target = self.examples.batch(indices)
        arrays = target, *inputs.values()
        tensors = [torch.from_numpy(a).to(self.device, non_blocking=True) for a in arrays]
        return self.run(*tensors), tensors[0]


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
