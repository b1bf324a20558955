"""Training a model by its authors' recipe."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from torch import nn

from tsfast import models
from tsfast.data.log import logger
from tsfast.data.windows import Examples
from tsfast.models.base import own_loss
from tsfast.models.recipes import RECIPES, Recipe
from tsfast.training import Settings, seeded
from tsfast.training.building import build_checked
from tsfast.training.distributed import own_device
from tsfast.training.loop import Loss
from tsfast.training.pretraining import train_in_stages

_TRAINING = {each.name for each in fields(Settings)}


@dataclass
class Experiment:
    protocol: str
    model: str
    dataset: str
    seed: int = 2021
    changes: Mapping[str, Any] = field(default_factory=dict)
    """To the recipe: arguments of the model, or fields of `Settings`."""
    device: str = "cpu"
    progress: bool | None = None
    checkpoint: Any = None
    columns: list[Any] | None = None

    def __post_init__(self) -> None:
        self.entry = models.get(self.model)
        if self.entry.draws_paths:
            raise ValueError(
                f"{self.model} has no {self.protocol} protocol; score it through its estimator"
            )
        recipes = RECIPES.get((self.protocol, self.model), {"any data": Recipe({}, {})})
        own = [name for name in recipes if name.casefold() == self.dataset.casefold()]
        name = (own or list(recipes))[0]
        if not own:
            logger.info(
                f"there is no {self.model} recipe for {self.dataset}; using that for {name}"
            )
        self.arguments = recipes[name].model | {
            k: v for k, v in self.changes.items() if k not in _TRAINING
        }
        self.settings = Settings(
            **recipes[name].training | {k: v for k, v in self.changes.items() if k in _TRAINING}
        )

    def one_pass_per_epoch(self, examples: int) -> None:
        """Where each of these comes in many random forms."""
        steps = self.settings.steps_per_epoch or max(1, examples // self.settings.batch_size)
        self.settings = replace(self.settings, steps_per_epoch=steps)

    def trained(
        self, training: Examples, validation: Examples, loss: Loss, **sizes: Any
    ) -> nn.Module:
        device = own_device(self.device)
        with seeded(self.seed, device):
            arguments = sizes | self.arguments
            if self.protocol != "long-term":  # Whose windows may be too short for the defaults.
                lengths = arguments["seq_len"], arguments.get("pred_len", 0)
                arguments = dict(self.entry.fitted_to(*lengths)) | arguments
            network = build_checked(lambda: self.entry.create(arguments), self.model).to(device)
            loss = (own_loss(network) or loss) if self.protocol == "long-term" else loss
            train_in_stages(
                network, training, validation, self.settings, loss, self.progress, self.checkpoint
            )
        return network
