"""TimesNet (Wu et al., ICLR 2023, arXiv 2210.02186)."""

from collections.abc import Callable

from torch import Tensor, nn
from torch.nn import functional as F

from tsfast.models.base import Model
from tsfast.models.inputs import (
    Task,
    check_mask,
    check_task,
    check_window,
    horizon_of,
    observed_cells,
)
from tsfast.nn.dropout import Dropout
from tsfast.nn.embedding import CalendarKind, DataEmbedding
from tsfast.nn.normalisation import standardise, standardise_observed
from tsfast.nn.times_block import PeriodRule, TimesBlock
from tsfast.ops.checks import check_parameters, check_positive
from tsfast.ops.function import like_input


class TimesNet(Model):
    """Arguments and checkpoint keys are Time-Series-Library's.

    `forward(x, marks, mask)` takes `x` [batch, seq_len, enc_in] and returns, by task:

    - "forecast": the next steps, [batch, pred_len, c_out].
    - "impute": every step, [batch, seq_len, c_out]. NaN, or 0 in `mask`, marks a missing cell.
    - "detect": the reconstruction, [batch, seq_len, c_out].
    - "classify": logits, [batch, num_class]. `mask` [batch, seq_len] is 0 on padding.

    `marks` are optional calendar features [batch, seq_len, features]. `periods` is described at
    `TimesBlock`; `conv` is a function that makes each block's 2-D module in place of Inception.
    `label_len` is accepted and, as in the authors' code, changes nothing.
    """

    output_layers = ("projection",)

    def __init__(
        self,
        task: Task = "forecast",
        *,
        seq_len: int = 96,
        pred_len: int | None = None,
        enc_in: int = 7,
        c_out: int | None = None,
        d_model: int = 16,
        d_ff: int = 32,
        e_layers: int = 2,
        top_k: int = 5,
        num_kernels: int = 6,
        dropout: float = 0.1,
        embed: CalendarKind = "timeF",
        freq: str = "h",
        num_class: int | None = None,
        periods: PeriodRule = "auto",
        conv: Callable[[], nn.Module] | None = None,
        label_len: object = None,
    ) -> None:
        super().__init__()
        check_task(task)
        check_positive(seq_len=seq_len, enc_in=enc_in, d_model=d_model, e_layers=e_layers)
        pred_len = horizon_of(task, pred_len)
        if seq_len + pred_len < 2:
            raise ValueError("seq_len must be at least 2, since one step has no period")
        if task == "classify":
            check_positive(num_class=num_class)
        elif c_out not in (None, enc_in):
            raise ValueError(
                f"c_out must equal enc_in={enc_in}, not {c_out}: "
                "each output is rescaled by its input channel's statistics"
            )
        self.task, self.seq_len, self.pred_len, self.enc_in = task, seq_len, pred_len, enc_in

        self.model = nn.ModuleList(
            TimesBlock(d_model, d_ff, top_k, num_kernels, periods, conv() if conv else None)
            for _ in range(e_layers)
        )
        self.enc_embedding = DataEmbedding(enc_in, d_model, seq_len, embed, freq, dropout)
        self.layer_norm = nn.LayerNorm(d_model)  # One, shared by all layers.
        if task == "forecast":
            self.predict_linear = nn.Linear(seq_len, seq_len + self.pred_len)
        if task == "classify":
            self.dropout = Dropout(dropout)
            self.projection = nn.Linear(seq_len * d_model, num_class or 0)
        else:
            self.projection = nn.Linear(d_model, enc_in)

    def forward(self, x: Tensor, marks: Tensor | None = None, mask: Tensor | None = None) -> Tensor:
        check_window(x, self.seq_len, self.enc_in)
        check_parameters(x, [self.layer_norm.weight])
        check_mask(self.task, x, mask)
        if self.task == "classify":
            return self._classify(x, marks, mask)
        if self.task == "impute":
            scaled, statistics = standardise_observed(x, observed_cells(x, mask))
        else:
            scaled, statistics = standardise(x)
        hidden = self.enc_embedding(scaled.to(x.dtype), marks)
        if self.task == "forecast":
            hidden = self.predict_linear(hidden.transpose(1, 2)).transpose(1, 2).contiguous()
        hidden = self._encode(hidden, keep=self.pred_len or self.seq_len)
        return like_input(statistics.restore(self.projection(hidden)), x)

    def _classify(self, x: Tensor, marks: Tensor | None, mask: Tensor | None) -> Tensor:
        hidden = self.dropout(F.gelu(self._encode(self.enc_embedding(x, marks), keep=self.seq_len)))
        if mask is not None:
            hidden = hidden * mask[:, :, None].to(hidden.dtype)
        return self.projection(hidden.flatten(1))

    def _encode(self, hidden: Tensor, keep: int) -> Tensor:
        """The last `keep` steps of the encoder's output."""
        *inner, last = self.model
        for block in inner:
            hidden = self.layer_norm(block(hidden))
        return self.layer_norm(last(hidden)[:, -keep:])
