"""The two imputers that learn nothing, and that any other has to beat."""

from collections.abc import Callable

import torch
from torch import Tensor

from tsfast.models.base import Model
from tsfast.models.inputs import Task, check_mask, check_task, check_window, observed_cells
from tsfast.nn import gaps


class _Rule(Model):
    fill: Callable[..., Tensor]

    def __init__(self, task: Task = "impute", *, seq_len: int = 96, enc_in: int = 7) -> None:
        super().__init__()
        check_task(task, "impute")
        self.task, self.seq_len, self.pred_len, self.enc_in = task, seq_len, 0, enc_in

    def forward(self, x: Tensor, marks: Tensor | None = None, mask: Tensor | None = None) -> Tensor:
        """A channel with no value becomes zero."""
        check_window(x, self.seq_len, self.enc_in)
        check_mask(self.task, x, mask)
        return self.fill(x.where(observed_cells(x, mask), torch.nan))


class LastValue(_Rule):
    """Before a series' first value, that one."""

    fill = staticmethod(gaps.carried_forward)


class LinearInterpolation(_Rule):
    """Beyond the ends, the nearest value."""

    fill = staticmethod(gaps.interpolated)
