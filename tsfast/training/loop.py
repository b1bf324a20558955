"""Training with early stopping, and prediction in batches."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from tqdm import tqdm

from tsfast.data.model_file import FilePath
from tsfast.data.windows import Batch, Examples, cut_in_bulk, in_batches, spread_evenly
from tsfast.nn.graphs import Replayed
from tsfast.nn.losses import penalties
from tsfast.training import distributed
from tsfast.training.checkpoints import Epoch, Run, fingerprint
from tsfast.training.losses import Loss, named_loss
from tsfast.training.settings import Settings

_STEPS_BETWEEN_WAITS = 50
_ADAPTED_CELLS = 1 << 24
_VALIDATED_BATCHES = 4  # At a time, since nothing is kept for a backward pass.


class DivergedError(FloatingPointError):
    """The model has been given back its best weights, from the epochs in `history`."""

    history: list[Epoch]


def train(
    model: nn.Module,
    training: Examples,
    validation: Examples,
    settings: Settings,
    loss: Loss = F.mse_loss,
    progress: bool | None = None,
    checkpoint: FilePath | None = None,
) -> list[Epoch]:
    """Leaves `model` in eval mode with the weights of its best epoch, even after an error.

    It trains on the model's device, and draws from torch's global generator. `progress` of None
    shows a bar on a terminal only. `checkpoint` is written after each epoch, resumed from if it
    exists, and removed at the end.
    """
    if not list(model.eval().parameters()):
        return []
    device = next(model.parameters()).device
    adapt(model, training)
    loss = named_loss(settings, model) or loss
    identity = _identity(model, training, settings) if checkpoint else ""
    run, first = Run(model, _optimiser(model, settings, device), identity), distributed.rank() == 0
    step = _training_step(run, settings, loss)
    run.keep_weights()
    if checkpoint:
        run.resume(checkpoint)
    steps = settings.steps_per_epoch or max(1, len(training) // settings.batch_size)
    hidden = (None if progress is None else not progress) if first else True
    done, most = steps * len(run.history), steps * settings.max_epochs
    bar = tqdm(desc="training", total=most, initial=done, unit="step", disable=hidden)
    try:
        while (
            len(run.history) < settings.max_epochs and run.epochs_since_best() < settings.patience
        ):
            epoch = len(run.history) + 1
            model.train()
            total = torch.zeros((), device=device)
            order = _batches(len(training), settings.batch_size, steps, device)
            for count, batch in enumerate(cut_in_bulk(training, order)):
                if count == 0 or settings.schedule == "one-cycle":
                    run.optimiser.param_groups[0]["lr"].fill_(settings.rate(epoch, count / steps))
                total += step(batch)[0]
                if device.type == "cpu" or count % _STEPS_BETWEEN_WAITS == 0:
                    _finite(distributed.mean_of_all(total), "training", epoch)
                bar.update()
            mean = _finite(distributed.mean_of_all(total), "training", epoch) / steps
            for buffer in model.buffers():
                distributed.from_first(buffer)
            pairs = predictions(model, validation, _VALIDATED_BATCHES * settings.batch_size)
            summed = torch.stack([loss(y, target).double() * len(y) for y, target in pairs]).sum()
            held_out = distributed.from_first(summed).item() / len(validation)
            run.record(Epoch(mean, _finite(held_out, "validation", epoch)))
            bar.set_postfix(epoch=epoch, validation=f"{held_out:.4f}")
            if checkpoint and first:
                run.save(checkpoint)
        bar.total = bar.n
    except DivergedError as error:
        error.history = run.history
        raise
    finally:
        bar.close()
        run.optimiser.zero_grad()
        model.load_state_dict(run.best)
        model.eval()
    if checkpoint and first:
        Path(checkpoint).unlink()
    return run.history


@torch.no_grad()
def adapt(model: nn.Module, training: Examples) -> None:
    """Shows the training windows to the layers that take something from them, as `OrthoTrans`."""
    layers: list[Any] = [layer for layer in model.modules() if hasattr(layer, "adapt")]
    if layers:
        inputs, target = training.batch(np.arange(1))
        most = max(2, _ADAPTED_CELLS // (inputs["x"].size + target.size))
        inputs, target = training.batch(spread_evenly(len(training), most))
        x = np.concatenate([inputs[name] for name in ("x", "past") if name in inputs], 2)
        for layer in layers:
            layer.adapt(torch.from_numpy(x), torch.from_numpy(target))


@torch.no_grad()
def predictions(
    model: nn.Module, examples: Examples, batch_size: int
) -> Iterator[tuple[Tensor, Tensor]]:
    """(prediction, target) for every example, in order and in eval mode."""
    predict = Runner(model.eval())
    for indices in in_batches(len(examples), batch_size):
        yield predict(examples.batch(indices))


@contextmanager
def seeded(seed: int | None, device: torch.device | None = None) -> Iterator[None]:
    """Seeds torch's generators, and puts the caller's state back. None leaves them running."""
    gpus = [device] if device is not None and device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus, enabled=seed is not None):
        if seed is not None:
            torch.default_generator.manual_seed(int(seed))
            for gpu in gpus:
                with torch.cuda.device(gpu):
                    torch.cuda.manual_seed(int(seed))
        yield


class Runner:
    """Runs a model on NumPy batches, on its device, and through a graph where that is a GPU."""

    def __init__(
        self,
        model: nn.Module,
        around: Callable[[Callable[[], Tensor], Tensor], Tensor] | None = None,
    ) -> None:
        """`around(forward, target)` takes the place of the plain forward pass."""
        self.device = next(model.parameters(), torch.empty(0)).device
        self.names: list[str] = []

        def call(*tensors: Tensor) -> Tensor:
            arguments = dict(zip(self.names, tensors, strict=False))
            return around(lambda: model(**arguments), tensors[-1]) if around else model(**arguments)

        self.run = call if distributed.processes() > 1 else Replayed(call)

    def __call__(self, batch: Batch) -> tuple[Tensor, Tensor]:
        *tensors, moved = self._moved(*batch)
        return self.run(*tensors, moved), moved

    @torch.no_grad()
    def predict(self, inputs: dict[str, np.ndarray]) -> np.ndarray:
        return self.run(*self._moved(inputs)).cpu().double().numpy()

    def _moved(self, inputs: dict[str, np.ndarray], *more: np.ndarray) -> list[Tensor]:
        self.names = list(inputs)
        arrays = *inputs.values(), *more
        return [torch.from_numpy(array).to(self.device, non_blocking=True) for array in arrays]


def _optimiser(model: nn.Module, settings: Settings, device: torch.device) -> torch.optim.Optimizer:
    rate = torch.tensor(settings.learning_rate, device=device)  # A graph reads it at each replay.
    arguments = model.parameters(), rate, (settings.momentum, 0.999), 1e-8, settings.weight_decay
    options: Any = {"decoupled_weight_decay": True, "capturable": device.type == "cuda"}
    if settings.rectified:
        return torch.optim.RAdam(*arguments, **options)
    return torch.optim.Adam(*arguments, fused=True, **options)


def _training_step(run: Run, settings: Settings, loss: Loss) -> Runner:
    device = next(run.model.parameters()).device

    def update(forward: Callable[[], Tensor], target: Tensor) -> Tensor:
        run.optimiser.zero_grad()
        with (
            torch.autocast(
                device.type, torch.bfloat16, settings.mixed_precision, cache_enabled=False
            ),
            penalties() as extra,
        ):
            prediction = forward()
        error = loss(prediction.float(), target)
        sum(extra, error).backward()
        if settings.most_gradient_norm:
            nn.utils.clip_grad_norm_(run.model.parameters(), settings.most_gradient_norm)
        run.optimiser.step()
        return error.detach()

    return Runner(distributed.synchronised(run.model, device), update)


def _batches(count: int, batch_size: int, steps: int, device: torch.device) -> np.ndarray:
    """This process's part of each batch. Only whole ones, since a small one upsets batch norms."""
    shares = distributed.processes()
    size = max(min(count, batch_size) // shares, 1) * shares
    needed = size * steps
    if count > 16 * needed or count < size:  # Shuffling all would cost more than the epoch.
        order = torch.randint(count, (needed,))
    else:
        whole = count - count % size
        order = torch.cat([torch.randperm(count)[:whole] for _ in range(-(-needed // whole))])
    order = distributed.from_first(order[:needed].to(device)).cpu()
    return order.view(steps, size)[:, distributed.rank() :: shares].numpy()


def _identity(model: nn.Module, training: Examples, settings: Settings) -> str:
    inputs, target = training.batch(spread_evenly(len(training), 256))
    return fingerprint(model, settings, len(training), target, *inputs.values())


def _finite(loss: float, kind: str, epoch: int) -> float:
    if not math.isfinite(loss):
        raise DivergedError(
            f"the {kind} loss became {loss} in epoch {epoch}: "
            "the learning rate is too high, or the data holds extreme values"
        )
    return loss
