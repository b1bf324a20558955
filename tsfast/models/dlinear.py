"""DLinear (Zeng et al., AAAI 2023, arXiv 2205.13504)."""

import torch
from torch import Tensor, nn

from tsfast.models.base import WindowModel
from tsfast.models.inputs import Task
from tsfast.nn.dense import Linear
from tsfast.ops import moving_average
from tsfast.ops.checks import check_positive


class DLinear(WindowModel):
    """One linear map of a moving average, and one of the rest. Keys are Time-Series-Library's."""

    def __init__(
        self,
        task: Task = "forecast",
        *,
        seq_len: int = 96,
        pred_len: int | None = None,
        enc_in: int = 7,
        moving_avg: int = 25,
        individual: bool = False,
        num_class: int | None = None,
    ) -> None:
        super().__init__(task, seq_len, pred_len, enc_in, num_class)
        check_positive(moving_avg=moving_avg)
        self.window = moving_avg

        def mean_of_window() -> nn.Module:
            layer = Linear(seq_len, self.steps)
            nn.init.constant_(layer.weight, 1 / seq_len)
            return layer

        self.Linear_Seasonal, self.Linear_Trend = (
            _EachChannel(mean_of_window() for _ in range(enc_in))
            if individual
            else mean_of_window()
            for _ in range(2)
        )
        if task == "classify":
            self.projection = Linear(seq_len * enc_in, self.classes)

    def answer(self, x: Tensor, marks: Tensor | None, mask: Tensor | None) -> Tensor:
        trend = moving_average(x, self.window)
        y = (self.Linear_Seasonal((x - trend).mT) + self.Linear_Trend(trend.mT)).mT
        return self.projection(y.flatten(1)) if self.task == "classify" else y


class _EachChannel(nn.ModuleList):
    def forward(self, rows: Tensor) -> Tensor:
        return torch.stack([layer(row) for layer, row in zip(self, rows.unbind(1), strict=True)], 1)
