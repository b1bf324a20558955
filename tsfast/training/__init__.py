"""The one training loop."""

from tsfast.data.windows import Examples
from tsfast.training.checkpoints import Epoch
from tsfast.training.loop import DivergedError, Runner, in_batches, predictions, seeded, train
from tsfast.training.settings import Settings

__all__ = [
    "DivergedError",
    "Epoch",
    "Examples",
    "Runner",
    "Settings",
    "in_batches",
    "predictions",
    "seeded",
    "train",
]
