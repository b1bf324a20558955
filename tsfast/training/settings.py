"""How a model is trained."""

import math
from dataclasses import dataclass
from typing import Literal

from tsfast.ops.checks import check_choice, check_positive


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
    decay_every: int = 1
    """In epochs, where it is not each."""
    schedule: Literal["decay", "cosine", "sigmoid", "one-cycle"] = "decay"
    """The others ignore the decay. The sigmoid is xPatch's, and one cycle rises for 30%."""
    weight_decay: float = 0.0
    """Decoupled, as in AdamW."""
    first_epoch_share: float = 1.0
    """Of the learning rate, for a gentle start."""
    loss: Literal["mae", "mse", "ps"] | None = None
    """In place of the model's or the task's. "ps" adds `ps_lambda` structural losses to the MSE."""
    ps_lambda: float = 3.0
    momentum: float = 0.9
    rectified: bool = False
    """RAdam in place of Adam."""
    most_gradient_norm: float | None = None
    mixed_precision: bool = False
    """The forward pass under autocast, in bfloat16."""

    def __post_init__(self) -> None:
        check_positive(batch_size=self.batch_size, max_epochs=self.max_epochs)
        check_positive(patience=self.patience, decay_every=self.decay_every)
        check_choice(schedule=(self.schedule, "decay", "cosine", "sigmoid", "one-cycle"))
        check_choice(loss=(self.loss, None, "mae", "mse", "ps"))
        if not 0 < self.learning_rate < math.inf:
            raise ValueError(f"learning_rate must be positive, not {self.learning_rate!r}")

    def rate(self, epoch: int, done: float = 0.0) -> float:
        """The learning rate in an epoch, counted from 1, of which a share is `done`."""
        if self.schedule == "one-cycle":
            progress = (epoch - 1 + done) / self.max_epochs
            floor, away = (
                (1 / 25, 1 - progress / 0.3) if progress < 0.3 else (0, (progress - 0.3) / 0.7)
            )
            share = floor + (1 - floor) * math.cos(math.pi / 2 * away) ** 2
        elif epoch == 1:
            share = self.first_epoch_share
        elif self.schedule == "cosine":
            share = math.cos(math.pi / 2 * (epoch - 1) / self.max_epochs) ** 2
        elif self.schedule == "sigmoid":
            share = (math.tanh((epoch - 11) / 4) - math.tanh((epoch - 101) / 40)) / 2
        else:
            share = self.decay ** math.ceil(
                max(0, epoch - self.full_rate_epochs) / self.decay_every
            )
        return self.learning_rate * share
