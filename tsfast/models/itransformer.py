"""iTransformer (Liu et al., ICLR 2024, arXiv 2310.06625)."""

from collections import OrderedDict

import torch
from torch import Tensor, nn

from tsfast.models.base import WindowModel
from tsfast.models.inputs import Task
from tsfast.nn.attention import Attention, Encoder, EncoderLayer
from tsfast.nn.dense import Activation, LayerNorm, Linear
from tsfast.nn.dropout import Dropout
from tsfast.nn.normalisation import standardise_rows


class ITransformer(WindowModel):
    """Attention between channels, each a token. Arguments and keys are Time-Series-Library's.

    Each column of `marks` is a further token. Imputation standardises by the observed cells alone.
    """

    def __init__(
        self,
        task: Task = "forecast",
        *,
        seq_len: int = 96,
        pred_len: int | None = None,
        enc_in: int = 7,
        d_model: int = 256,
        d_ff: int = 256,
        n_heads: int = 8,
        e_layers: int = 2,
        dropout: float = 0.1,
        activation: str = "gelu",
        use_norm: bool = True,
        num_class: int | None = None,
    ) -> None:
        super().__init__(task, seq_len, pred_len, enc_in, num_class)
        self.use_norm, sizes = use_norm, (d_model, d_ff, (dropout,) * 3, activation)
        layers = [
            EncoderLayer(Attention(d_model, n_heads, dropout=dropout), *sizes)
            for _ in range(e_layers)
        ]
        self.enc_embedding = nn.Sequential(
            OrderedDict(value_embedding=Linear(seq_len, d_model), dropout=Dropout(dropout))
        )
        self.encoder = Encoder(layers, LayerNorm(d_model))
        if task == "classify":
            self.activation = Activation("gelu", dropout)
            self.projection = Linear(enc_in * d_model, self.classes)
        else:
            self.projection = Linear(d_model, self.steps)

    def answer(self, x: Tensor, marks: Tensor | None, mask: Tensor | None) -> Tensor:
        if self.task == "classify":
            tokens = self.encoder(self.enc_embedding(x.mT))
            return self.projection(self.activation(tokens).flatten(1))
        rows, statistics = standardise_rows(x, mask) if self.use_norm else (x.mT, None)
        if marks is not None and self.task != "detect":
            rows = torch.cat([rows, marks.mT.to(rows.dtype)], 1)
        y = self.projection(self.encoder(self.enc_embedding(rows)))[:, : self.enc_in].mT
        return statistics.restore(y) if statistics else y
