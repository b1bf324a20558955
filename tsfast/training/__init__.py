"""The one training loop."""

from tsfast.data.windows import Examples, in_batches
from tsfast.training.checkpoints import Epoch
from tsfast.training.loop import DivergedError, Runner, predictions, seeded, train
from tsfast.training.pretraining import pretrain, probe
from tsfast.training.settings import Settings

__all__ = [
    "DivergedError",
    "Epoch",
    "Examples",
    "Runner",
    "Settings",
    "in_batches",
    "predictions",
    "pretrain",
    "probe",
    "seeded",
    "train",
]
