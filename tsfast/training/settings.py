"""How a model is trained."""

import math
from dataclasses import dataclass

from tsfast.ops.checks import check_positive


@dataclass(frozen=True)
class Settings:
    """Adam on shuffled batches. The defaults are Time-Series-Library's."""

    learning_rate: float = 1e-4
    batch_size: int = 32
    max_epochs: int = 10
    patience: int = 3
    """Epochs without a better validation loss before training stops."""
    steps_per_epoch: int | None = None
    """None is one pass over the examples, less any that do not fill a batch."""
    full_rate_epochs: int = 2
    decay: float = 0.5
    """Each epoch after the first `full_rate_epochs` multiplies the rate by this."""
    first_epoch_share: float = 1.0
    """Of the learning rate, for a gentle start."""
    momentum: float = 0.9
    rectified: bool = False
    """RAdam in place of Adam."""
    most_gradient_norm: float | None = None
    mixed_precision: bool = False
    """The forward pass under autocast, in bfloat16."""

    def __post_init__(self) -> None:
        check_positive(batch_size=self.batch_size, max_epochs=self.max_epochs)
        check_positive(patience=self.patience)
        if not 0 < self.learning_rate < math.inf:
            raise ValueError(f"learning_rate must be positive, not {self.learning_rate!r}")

    def rate(self, epoch: int) -> float:
        """The learning rate of an epoch, counted from 1."""
        share = self.first_epoch_share if epoch == 1 else 1
        return self.learning_rate * share * self.decay ** max(0, epoch - self.full_rate_epochs)
