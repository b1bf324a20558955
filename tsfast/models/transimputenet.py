"""TransImputeNet (Gu et al., Journal of Image and Signal Processing 13(2), 2024)."""

from typing import Literal

import torch
from torch import Tensor, nn

from tsfast.models.base import Model
from tsfast.models.inputs import (
    Task,
    check_choice,
    check_mask,
    check_task,
    check_window,
    observed_cells,
)
from tsfast.nn.attention import Attention, EncoderLayer
from tsfast.nn.dropout import Dropout
from tsfast.nn.losses import add_penalty, root_mean_square
from tsfast.ops.checks import check_parameters, check_positive


class TransImputeNet(Model):
    """Fills the cells of a standardised window [batch, seq_len, enc_in] that are NaN or masked.

    The paper's ablations are `attention="time"` and `reconstruction_weight=0`.
    """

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
        super().__init__()
        check_task(task, "impute")
        check_positive(seq_len=seq_len, enc_in=enc_in, e_layers=e_layers)
        check_choice(attention=(attention, "variables", "time"))
        self.task, self.seq_len, self.pred_len, self.enc_in = task, seq_len, 0, enc_in
        self.across_time, self.reconstruction_weight = attention == "time", reconstruction_weight
        cells = enc_in if self.across_time else seq_len

        def stage(*head: nn.Module) -> nn.Sequential:
            blocks = (
                EncoderLayer(
                    Attention(d_model, n_heads, scaled_scores), d_model, d_ff, dropout, kernel_size
                )
                for _ in range(e_layers)
            )
            layers = nn.Linear(2 * cells, d_model), Dropout(dropout), *blocks, *head
            return nn.Sequential(*layers, nn.Linear(d_model, cells))

        self.stages = nn.ModuleList([stage(), stage(nn.Linear(d_model, d_model), nn.ReLU())])

    def forward(self, x: Tensor, marks: Tensor | None = None, mask: Tensor | None = None) -> Tensor:
        """In training, the reconstruction terms go to `tsfast.nn.penalties`."""
        check_window(x, self.seq_len, self.enc_in)
        check_parameters(x, [next(self.parameters())])
        check_mask(self.task, x, mask)
        visible = observed_cells(x, mask)
        given = x.where(visible, torch.nan)
        filled, estimates = x.where(visible, 0), []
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
