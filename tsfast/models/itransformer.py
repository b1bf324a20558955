"""iTransformer (Liu et al., ICLR 2024, arXiv 2310.06625)."""

from collections import OrderedDict
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from tsfast.models.base import WindowModel
from tsfast.models.inputs import Task
from tsfast.nn.attention import Attention, Encoder, EncoderLayer
from tsfast.nn.dense import Activation, LayerNorm, Linear
from tsfast.nn.dropout import Dropout
from tsfast.nn.normalisation import standardise_rows
from tsfast.ops.checks import check_choice


class ITransformer(WindowModel):
    """Attention between channels, each a token. Arguments and keys are Time-Series-Library's.

    Each column of `marks` is a further token, and `freq` says which marks a saved model is given.
    Imputation standardises by the observed cells alone.

    `no_skip`, `no_zero_norm` and `fuse_decoder` are the ablations of Chen et al. (ICML 2025). The
    fused decoder mixes the channels' tokens and those of `n_marks` marks, or zeros in their place.
    """

    output_layers = ("projection",)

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
        freq: str = "h",
        no_skip: bool = False,
        no_zero_norm: bool = False,
        fuse_decoder: bool = False,
        decoder_type: Literal["conv2d", "MLP"] = "conv2d",
        n_marks: int = 4,
        num_class: int | None = None,
    ) -> None:
        super().__init__(task, seq_len, pred_len, enc_in, num_class)
        check_choice(decoder_type=(decoder_type, "conv2d", "MLP"))
        self.use_norm, sizes = (
            use_norm and not no_zero_norm,
            (d_model, d_ff, (dropout,) * 3, activation),
        )
        layers = [
            EncoderLayer(Attention(d_model, n_heads, dropout=dropout), *sizes, skip=not no_skip)
            for _ in range(e_layers)
        ]
        self.enc_embedding = nn.Sequential(
            OrderedDict(value_embedding=Linear(seq_len, d_model), dropout=Dropout(dropout))
        )
        self.encoder = Encoder(layers, LayerNorm(d_model))
        self.fuse_proj: nn.Module | None = None
        if fuse_decoder and task != "forecast":
            raise ValueError(f"fuse_decoder is for forecasting, not for task {task!r}")
        if fuse_decoder:
            kind = _FusingConv if decoder_type == "conv2d" else _FusingMLP
            self.fuse_proj, self.fused = kind(enc_in + n_marks, d_model), enc_in + n_marks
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
        tokens = self.encoder(self.enc_embedding(rows))
        if self.fuse_proj is not None:
            tokens = self.fuse_proj(F.pad(tokens, (0, 0, 0, self.fused - tokens.shape[1])))
        y = self.projection(tokens)[:, : self.enc_in].mT
        return statistics.restore(y) if statistics else y


class _FusingConv(nn.Conv2d):
    def __init__(self, tokens: int, width: int) -> None:
        super().__init__(1, 1, (tokens, 8))

    def forward(self, input: Tensor) -> Tensor:
        tokens = input.shape[1]
        return super().forward(F.pad(input[:, None], (3, 4, (tokens - 1) // 2, tokens // 2)))[:, 0]


class _FusingMLP(nn.Sequential):
    def __init__(self, tokens: int, width: int) -> None:
        super().__init__(Linear(tokens * width, tokens * width), Activation("relu"))

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.flatten(1)).view(input.shape)
