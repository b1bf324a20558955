"""Self-supervised pretraining, for a model that has a `pretext`, and the training that follows."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn
from torch.nn import functional as F

from tsfast.data.model_file import FilePath
from tsfast.data.windows import Examples
from tsfast.training.checkpoints import Epoch
from tsfast.training.loop import Loss, train
from tsfast.training.settings import Settings


def pretrain(
    model: Any,
    training: Examples,
    validation: Examples,
    settings: Settings,
    progress: bool | None = None,
) -> list[Epoch]:
    """Trains the model's encoder on its pretext task. The examples' targets are not read."""
    pretext = model.pretext()
    return train(
        pretext, training, validation, replace(settings, loss=None), pretext.loss, progress
    )


def probe(
    model: nn.Module,
    training: Examples,
    validation: Examples,
    settings: Settings,
    loss: Loss = F.mse_loss,
    progress: bool | None = None,
) -> list[Epoch]:
    """Trains all but the encoder that `pretrain` does."""
    encoders = [part.pretext() for part in _with_pretext(model)]
    frozen = [p for encoder in encoders for p in encoder.parameters() if p.requires_grad]
    try:
        nn.ParameterList(frozen).requires_grad_(False)
        return train(model, training, validation, settings, loss, progress)
    finally:
        nn.ParameterList(frozen).requires_grad_(True)


def train_in_stages(
    model: nn.Module,
    training: Examples,
    validation: Examples,
    settings: Settings,
    loss: Loss,
    progress: bool | None,
    checkpoint: FilePath | None,
) -> list[Epoch]:
    """`train`, after pretraining and probing if the model was built with `pretrain_epochs`."""
    for part in _with_pretext(model):
        if epochs := part.pretrain_epochs:
            # A checkpoint is of the last stage, and so holds what the first two led to.
            if not (checkpoint and Path(checkpoint).exists()):
                early = replace(settings, max_epochs=epochs, patience=epochs, schedule="one-cycle")
                pretrain(part, training, validation, early, progress)
                probe(model, training, validation, early, loss, progress)
            settings = replace(settings, learning_rate=settings.learning_rate / 2)
    return train(model, training, validation, settings, loss, progress, checkpoint)


def _with_pretext(model: nn.Module) -> list[Any]:
    return [part for part in model.modules() if hasattr(part, "pretext")]
