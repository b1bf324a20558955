"""The one training loop."""

from tsfast.training.loop import Epoch, Examples, predictions, seeded, train
from tsfast.training.settings import Settings

__all__ = ["Epoch", "Examples", "Settings", "predictions", "seeded", "train"]
