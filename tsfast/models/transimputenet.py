"""TransImputeNet (Gu et al., Journal of Image and Signal Processing 13(2), 2024)."""

from typing import Any, Literal

import torch
from torch import Tensor, nn

from tsfast.models.base import WindowModel
from tsfast.models.inputs import Task
from tsfast.nn.attention import Attention, EncoderLayer
from tsfast.nn.dense import Linear
from tsfast.nn.dropout import Dropout
from tsfast.nn.losses import add_penalty, root_mean_square
from tsfast.ops.checks import check_choice, check_positive


class TransImputeNet(WindowModel):
    """Fills the cells of a standardised window [batch, seq_len, enc_in] that are NaN or masked.

    The paper's ablations are `attention="time"` and `reconstruction_weight=0`.
    """

    tasks = ("impute",)

    def __init__(
        self,
        task: Task = "impute",
        *,
        seq_len: int = 24,
        enc_in: int = 7,
        d_model: int = 64,
        d_ff: int = 128,
        n_heads: int = 4,
        e_layers: int = 1,
        dropout: float = 0.1,
        kernel_size: int = 1,
        scaled_scores: bool = True,
        attention: Literal["variables", "time"] = "variables",
        reconstruction_weight: float = 1.0,
    ) -> None:
        super().__init__(task, seq_len, None, enc_in)
        check_positive(e_layers=e_layers)
        check_choice(attention=(attention, "variables", "time"))
        self.across_time, self.reconstruction_weight = attention == "time", reconstruction_weight
        cells = enc_in if self.across_time else seq_len

        def stage(*head: nn.Module) -> nn.Sequential:
            blocks = (
                EncoderLayer(
                    Attention(d_model, n_heads, scaled_scores),
                    d_model,
                    d_ff,
                    (dropout,) * 3,
                    "relu",
                    kernel_size=kernel_size,
                )
                for _ in range(e_layers)
            )
            layers = Linear(2 * cells, d_model), Dropout(dropout), *blocks, *head
            return nn.Sequential(*layers, Linear(d_model, cells))

        self.stages = nn.ModuleList([stage(), stage(Linear(d_model, d_model), nn.ReLU())])

    def answer(self, x: Tensor, marks: Tensor | None, visible: Any) -> Tensor:
        """In training, the reconstruction terms go to `tsfast.nn.penalties`."""
        given = x.where(visible, torch.nan)
        filled, estimates = x, []
        for stage in self.stages:
            if self.across_time:
                output = stage(torch.cat([filled, visible.to(x.dtype)], 2))
            else:
                output = stage(torch.cat([filled, visible.to(x.dtype)], 1).mT).mT
            estimates.append(output)
            filled = x.where(visible, estimates[-1])
        if self.training and self.reconstruction_weight:
            weight = self.reconstruction_weight / len(estimates)
            add_penalty(
                lambda: weight * torch.stack([self.loss(each, given) for each in estimates]).sum()
            )
        return filled

    def loss(self, prediction: Tensor, target: Tensor) -> Tensor:
        return root_mean_square(prediction, target)
