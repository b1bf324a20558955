"""xPatch (Stitsyuk and Choi, AAAI 2025, arXiv 2412.17323)."""

from typing import Literal

import torch
from torch import Tensor, nn

from tsfast.models.base import WindowModel
from tsfast.models.inputs import Task
from tsfast.nn.batch_norm import apply_norm
from tsfast.nn.dense import LayerNorm, Linear, mlp
from tsfast.nn.losses import weighted_absolute_error
from tsfast.nn.patches import Patches
from tsfast.nn.revin import RevIN
from tsfast.ops import exponential_average
from tsfast.ops.activation import activate
from tsfast.ops.checks import check_choice
from tsfast.ops.strided import strided_depthwise
from tsfast.ops.trends import check_smoothing


class XPatch(WindowModel):
    """An exponential average goes through linear layers, and the rest through convolutions.

    `ma_type` is "ema", "dema" for Holt's method, or "reg" to give both the whole series.
    """

    tasks = ("forecast",)
    output_layers = ("head",)

    def __init__(
        self,
        task: Task = "forecast",
        *,
        seq_len: int = 96,
        pred_len: int | None = None,
        enc_in: int = 7,
        patch_len: int = 16,
        stride: int = 8,
        padding_patch: str | None = "end",
        revin: bool = True,
        ma_type: Literal["ema", "dema", "reg"] = "ema",
        alpha: float = 0.3,
        beta: float = 0.3,
    ) -> None:
        super().__init__(task, seq_len, pred_len, enc_in)
        check_choice(ma_type=(ma_type, "ema", "dema", "reg"))
        check_smoothing(alpha, beta)
        if (steps := self.steps) < 4:
            raise ValueError(
                f"pred_len={steps} is too short: under 4, xPatch's trend is a constant"
            )
        self.smoothing = {"ema": (alpha, None), "dema": (alpha, beta)}.get(ma_type)
        self.revin_layer = RevIN(enc_in) if revin else None
        self.patches = Patches(seq_len, patch_len, stride, padding_patch == "end")
        self.season = _Season(self.patches.count, patch_len, steps)
        self.trend = nn.Sequential(
            *(Linear(seq_len, 4 * steps), _Pairs(), LayerNorm(2 * steps)),
            *(Linear(2 * steps, steps), _Pairs(), LayerNorm(steps // 2), Linear(steps // 2, steps)),
        )
        self.head = Linear(2 * steps, steps)

    def answer(self, x: Tensor, marks: Tensor | None, mask: Tensor | None) -> Tensor:
        if self.revin_layer is not None:
            x, statistics = self.revin_layer(x)
        trend = exponential_average(x, *self.smoothing) if self.smoothing else x
        patches = self.patches((x - trend if self.smoothing else x).mT)
        season = self.season(patches.flatten(0, 1)).unflatten(0, patches.shape[:2])
        y = self.head(torch.cat([season, self.trend(trend.mT)], 2)).mT
        return y if self.revin_layer is None else self.revin_layer.restore(y, statistics)

    def loss(self, prediction: Tensor, target: Tensor) -> Tensor:
        return weighted_absolute_error(prediction, target, lambda i: 1 + torch.pi / 4 - i.atan())


class _Season(nn.Module):
    """On [series, patches, size]. The patches are the channels of each norm and convolution."""

    def __init__(self, count: int, size: int, steps: int) -> None:
        super().__init__()
        self.embed, self.skip = Linear(size, size * size), Linear(size * size, size)
        self.depthwise = nn.Conv1d(count, count, size, size, groups=count)
        self.pointwise, self.head = Linear(count, count), mlp(count * size, 2 * steps, steps)
        self.norms = nn.ModuleList(nn.BatchNorm1d(count) for _ in range(3))

    def forward(self, patches: Tensor) -> Tensor:
        first, second, third = self.norms
        wide = apply_norm(first, activate(self.embed(patches)))
        narrow = apply_norm(
            second,
            activate(
                strided_depthwise(
                    wide, self.depthwise.weight, self.depthwise.bias, self.depthwise.stride[0]
                )
            ),
        )
        mixed = activate(self.pointwise((narrow + self.skip(wide)).mT)).mT
        return self.head(apply_norm(third, mixed.contiguous()).flatten(1))


class _Pairs(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return (x[..., :-1:2] + x[..., 1::2]) / 2
