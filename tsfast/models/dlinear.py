"""DLinear (Zeng et al., AAAI 2023, arXiv 2205.13504)."""

from typing import Any

from torch import Tensor, nn

from tsfast.models.base import WindowModel
from tsfast.models.inputs import Task
from tsfast.nn.dense import EachChannel, Linear
from tsfast.nn.hooks import is_plain
from tsfast.ops.checks import check_positive
from tsfast.ops.dispatch import is_for_cpp
from tsfast.ops.linear import linear
from tsfast.ops.trends import after_moving_average, moving_average


class DLinear(WindowModel):
    """One linear map of a moving average, and one of the rest. Keys are Time-Series-Library's."""

    output_layers = ("Linear_Seasonal", "Linear_Trend")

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
            EachChannel(mean_of_window() for _ in range(enc_in)) if individual else mean_of_window()
            for _ in range(2)
        )
        if task == "classify":
            self.projection = Linear(seq_len * enc_in, self.classes)

    def answer(self, x: Tensor, marks: Tensor | None, mask: Tensor | None) -> Tensor:
        season, trend = self.Linear_Seasonal, self.Linear_Trend
        shared = is_plain(season, Linear) and is_plain(trend, Linear)
        if shared and is_for_cpp(x, x.shape[0] * x.shape[2], self.steps):
            y = _as_one_map(x.mT, season, trend, self.window).mT
        else:
            average = moving_average(x, self.window)
            y = (season((x - average).mT) + trend(average.mT)).mT
        return self.projection(y.flatten(1)) if self.task == "classify" else y


def _as_one_map(rows: Tensor, season: Any, trend: Any, window: int) -> Tensor:
    """For more series than outputs, it is cheaper to average the weights."""
    weight = season.weight + after_moving_average(trend.weight - season.weight, window)
    return linear(rows, weight, season.bias + trend.bias)
