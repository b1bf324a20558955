"""The state of a run between two epochs, from which it continues to the same result."""

import math
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from tsfast.data.model_file import FilePath, read_model, reporting_damage, write_model


class Epoch(NamedTuple):
    training_loss: float
    validation_loss: float


def as_arrays(tensors: dict[Any, Tensor]) -> dict[Any, np.ndarray]:
    return {name: np.from_dlpack(t.detach().cpu()) for name, t in tensors.items()}


def as_tensors(arrays: dict[Any, np.ndarray]) -> dict[Any, Tensor]:
    return {name: torch.tensor(array) for name, array in arrays.items()}


@dataclass
class Run:
    model: nn.Module
    optimiser: torch.optim.Optimizer
    identity: str
    """Tells this run from one with other settings or data."""
    history: list[Epoch] = field(default_factory=list)
    best: dict[str, Tensor] = field(default_factory=dict)

    def keep_weights(self) -> None:
        self.best = {name: t.clone() for name, t in self.model.state_dict().items()}

    def record(self, epoch: Epoch) -> None:
        self.history.append(epoch)
        if self.epochs_since_best() == 0:
            self.keep_weights()

    def epochs_since_best(self) -> int:
        """A tie counts as an improvement."""
        return int(np.argmin([math.inf, *(e.validation_loss for e in self.history)][::-1]))

    def save(self, path: FilePath) -> None:
        device = next(self.model.parameters()).device
        generators = {"cpu": torch.get_rng_state()}
        if device.type == "cuda":
            generators["cuda"] = torch.cuda.get_rng_state(device)
        moments = {i: as_arrays(own) for i, own in self.optimiser.state_dict()["state"].items()}
        state = {"model": self.model.state_dict(), "best": self.best, "generators": generators}
        rest = {"checkpoint": self.identity, "history": self.history, "moments": moments}
        write_model(path, {name: as_arrays(tensors) for name, tensors in state.items()} | rest)

    def resume(self, path: FilePath) -> None:
        if not Path(path).exists():
            return
        state = read_model(path)
        if state.get("checkpoint") != self.identity:
            raise ValueError(
                f"{path} is no checkpoint of this data and these settings; name another file"
            )
        with reporting_damage(path):
            self.model.load_state_dict(as_tensors(state["model"]))
            moments = {i: as_tensors(own) for i, own in state["moments"].items()}
            rate = self.optimiser.param_groups[0]["lr"]
            self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
            self.optimiser.param_groups[0]["lr"] = rate
            self.best, self.history = (
                as_tensors(state["best"]),
                [Epoch(*e) for e in state["history"]],
            )
            generators = as_tensors(state["generators"])
            torch.set_rng_state(generators["cpu"])
            if "cuda" in generators and rate.is_cuda:
                torch.cuda.set_rng_state(generators["cuda"], rate.device)


def fingerprint(*parts: Any) -> str:
    checksum = 0
    for part in parts:
        content = part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode()
        checksum = zlib.crc32(content, checksum)
    return f"{checksum:08x}"
